"""What `oatlab reproduce` writes: a recipe's record beside the paper's figures."""

import pandas as pd

from oatlab.cells import guard
from oatlab.evaluation.accuracy import wilson
from oatlab.experiments.recipes import Recipe
from oatlab.experiments.records import Record
from oatlab.tables import escape

CSV_FORMAT = 1


def as_markdown(plan: Recipe, record: Record) -> str:
    lines = [
        f"# {record.title}\n",
        "In %. Ours is the mean ± standard deviation over seeds, with the paper's figure in "
        "brackets. Accuracy, unless the column says error.",
    ]
    for checkpoint in ("best", "last"):
        table = record.table(checkpoint, metrics=plan.metrics, paper=True)
        lines += [f"\n## {checkpoint.capitalize()} checkpoint\n", table.markdown()]

    metrics_by_size: dict[int, dict[str, None]] = {}
    arms_by_note: dict[str, dict[str, None]] = {}
    for arm in plan.rows:
        for metric in arm.setup.metrics:
            metrics_by_size.setdefault(images_tested(record, arm.name, metric), {})[metric] = None
        for run in record.rows[arm.name]["runs"]:
            for note in run["notes"]:
                arms_by_note.setdefault(note, {})[arm.name] = None
    notes = [
        f"Measured on {size:,} images, which gives a 95% interval of "
        f"±{100 * (wilson(0.5, size)[1] - 0.5):.1f} at most: {', '.join(metrics)}."
        for size, metrics in metrics_by_size.items()
    ]
    notes += [*plan.notes, *(f"{note} ({', '.join(arms)})" for note, arms in arms_by_note.items())]
    return "\n".join([*lines, "\n## Notes\n", *(f"- {escape(note)}" for note in notes), ""])


def as_csv(plan: Recipe, record: Record) -> str:
    """A line for each arm, checkpoint and metric, in fractions."""
    lines = []
    for arm in plan.rows:
        for checkpoint in ("best", "last"):
            for metric in arm.setup.metrics:
                values = pd.Series(record.values(arm.name, metric, checkpoint))
                line = {
                    "recipe": plan.name,
                    "scale": plan.scale,
                    "row": arm.name,
                    "target": guard(arm.setup.target),
                    "ood": guard(arm.setup.ood or ""),
                    "train_size": record.rows[arm.name]["train_size"],
                    "checkpoint": checkpoint,
                    "metric": metric,
                    "mean": values.mean(),
                    "std": values.std(),
                    "paper": str(arm.paper.get(metric, "")),
                    "images": images_tested(record, arm.name, metric),
                    "values": " ".join(f"{value:.6f}" for value in values),
                    "format": CSV_FORMAT,
                }
                lines.append(line)
    return pd.DataFrame(lines).to_csv(index=False, float_format="%.6f", lineterminator="\n")


def images_tested(record: Record, arm: str, metric: str) -> int:
    return record.rows[arm][{"aa": "aa_size", "train-error": "train_size"}.get(metric, "test_size")]
