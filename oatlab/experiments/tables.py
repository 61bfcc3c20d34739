"""A recipe's outcomes beside the paper's figures, as Markdown and as CSV."""

import csv
import io
import re
import statistics

from oatlab.cells import guard
from oatlab.evaluation.report import wilson
from oatlab.experiments.comparison import mean_and_spread
from oatlab.experiments.recipes import Recipe
from oatlab.experiments.sweeps import Outcome

Outcomes = dict[str, list[Outcome]]
CSV_FORMAT = 1
CSV_HEADER = (
    "recipe,scale,row,target,ood,train_size,checkpoint,metric,mean,std,paper,images,values,format\n"
)


def values(outcomes: list[Outcome], metric: str, checkpoint: str) -> list[float]:
    return [outcome.values[checkpoint][metric] for outcome in outcomes]


def as_markdown(plan: Recipe, outcomes: Outcomes) -> str:
    metrics = list(dict.fromkeys(metric for row in plan.rows for metric in row.setup.metrics))
    lines = [
        f"# {plan.title}, at {plan.scale} scale\n",
        f"In %. Ours is the mean ± standard deviation over {plan.runs} seed(s), with the paper's "
        "figure in brackets. Accuracy, unless the column says error.",
    ]
    for checkpoint in ("best", "last"):
        lines += [f"\n## {checkpoint.capitalize()} checkpoint\n"]
        lines += ["| " + " | ".join(["Row", "OOD", "N", *metrics]) + " |"]
        lines += ["|---" * (3 + len(metrics)) + "|"]
        for row in plan.rows:
            ours = outcomes[row.name]
            cells = [row.name, _escape(row.setup.ood or "–"), f"{ours[0].train_size:,}"]
            for metric in metrics:
                measured = metric in row.setup.metrics
                cell = mean_and_spread(values(ours, metric, checkpoint)) if measured else "–"
                cells.append(
                    cell + (f" [{100 * row.paper[metric]:.2f}]" if metric in row.paper else "")
                )
            lines.append("| " + " | ".join(cells) + " |")

    notes = [*_sample_sizes(metrics, outcomes), *plan.notes, *_row_notes(outcomes)]
    return "\n".join([*lines, "\n## Notes\n", *(f"- {_escape(note)}" for note in notes), ""])


def _sample_sizes(metrics: list[str], outcomes: Outcomes) -> list[str]:
    measured: dict[int, dict[str, None]] = {}
    for first, *_ in outcomes.values():
        for metric in (metric for metric in metrics if metric in first.sizes):
            measured.setdefault(first.sizes[metric], {})[metric] = None
    return [
        f"Measured on {size:,} images, which gives a 95% interval of "
        f"±{100 * (wilson(0.5, size)[1] - 0.5):.1f} at most: {', '.join(names)}."
        for size, names in measured.items()
    ]


def _row_notes(outcomes: Outcomes) -> list[str]:
    concerned: dict[str, dict[str, None]] = {}
    for name, seeds in outcomes.items():
        for note in (note for outcome in seeds for note in outcome.notes):
            concerned.setdefault(note, {})[name] = None
    return [f"{note} ({', '.join(names)})" for note, names in concerned.items()]


def as_csv(plan: Recipe, outcomes: Outcomes) -> str:
    """A line for each row, checkpoint and metric, in fractions."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    text.write(CSV_HEADER)
    for row in plan.rows:
        ours, setup = outcomes[row.name], row.setup
        about = [plan.name, plan.scale, row.name, guard(setup.target), guard(setup.ood or "")]
        for checkpoint in ("best", "last"):
            for metric in setup.metrics:
                each = values(ours, metric, checkpoint)
                spread = f"{statistics.stdev(each):.6f}" if len(each) > 1 else ""
                figures = [f"{statistics.mean(each):.6f}", spread, row.paper.get(metric, "")]
                seeds = " ".join(f"{value:.6f}" for value in each)
                where = [ours[0].train_size, checkpoint, metric]
                writer.writerow(
                    [*about, *where, *figures, ours[0].sizes[metric], seeds, CSV_FORMAT]
                )
    return text.getvalue()


def _escape(text: str) -> str:
    """A user's path stays text in Markdown."""
    return re.sub(r"([\\|<>*_\[\]&$])", r"\\\1", " ".join(text.split()))
