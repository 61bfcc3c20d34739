"""The plot of a recipe: our figures beside the paper's."""

import statistics
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from oatlab.data.generated import GENERATORS
from oatlab.experiments.recipes import Recipe, Row
from oatlab.experiments.tables import Outcomes, values
from oatlab.training import Config
from oatlab.views import style


def plot(plan: Recipe, outcomes: Outcomes) -> Figure:
    draw = {"figure1": _figure1, "figure2": _figure2}.get(plan.name, _table)
    figure = draw(plan, outcomes)
    figure.suptitle(f"{plan.title}, at {plan.scale} scale")
    return figure


def colour_of(config: Config, ood: str | None) -> str:
    if ood in GENERATORS or config.label_smoothing or (ood and not config.alpha):
        return style.CONTROL
    return style.OAT if ood else style.BASELINE


def _colour(row: Row) -> str:
    return colour_of(row.setup.config, row.setup.ood)


def _percent(outcomes: Outcomes, row: Row, metric: str) -> tuple[float, float]:
    """The best checkpoint's mean and standard deviation over seeds."""
    each = [100 * value for value in values(outcomes[row.name], metric, "best")]
    return statistics.mean(each), statistics.stdev(each) if len(each) > 1 else 0.0


def _table(plan: Recipe, outcomes: Outcomes) -> Figure:
    metrics = plan.rows[0].setup.metrics
    size = (4 + 2.2 * len(metrics), 1.8 + 0.3 * len(plan.rows))
    figure, axes = style.figure(1, len(metrics), size=size, sharey=True, squeeze=False)
    for one, metric in zip(axes[0], metrics, strict=True):
        for place, row in enumerate(plan.rows):
            mean, spread = _percent(outcomes, row, metric)
            one.errorbar(mean, place, xerr=spread, fmt="o", color=_colour(row), capsize=3)
            if metric in row.paper:
                one.plot(100 * row.paper[metric], place, "x", color=style.PAPER)
        one.set_xlabel("error (%)" if metric == "error" else f"{metric} accuracy (%)")
    axes[0, 0].set_yticks(range(len(plan.rows)), [row.name for row in plan.rows])
    axes[0, 0].set_ylim(len(plan.rows) - 0.5, -0.5)
    names = {style.BASELINE: "no OOD data", style.OAT: "OAT", style.CONTROL: "control"}
    keys = [key(names[colour], colour, "o") for colour in dict.fromkeys(map(_colour, plan.rows))]
    keys += [key("the paper's", style.PAPER, "x")] * any(row.paper for row in plan.rows)
    title = "Best checkpoint, mean ± standard deviation over seeds"
    figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False, title=title)
    return figure


def _figure1(plan: Recipe, outcomes: Outcomes) -> Figure:
    figure, (left, right) = style.figure(1, 2)
    for with_ood, label, colour in (
        (False, "no OOD data", style.BASELINE),
        (True, "OAT", style.OAT),
    ):
        rows = [row for row in plan.rows if bool(row.setup.ood) == with_ood]
        look: dict[str, Any] = {"color": colour, "label": label, "capsize": 3}
        if part := [row for row in rows if row.name.startswith("a/")]:
            means, spreads = zip(*(_percent(outcomes, row, "pgd100") for row in part), strict=True)
            sizes = [row.setup.config.unlabelled_size for row in part]
            left.errorbar(sizes, means, spreads, fmt="o-", **look)
        for row in (row for row in rows if row.name.startswith("b/")):
            metrics = row.setup.metrics
            means, spreads = zip(*(_percent(outcomes, row, name) for name in metrics), strict=True)
            places = [place + (0.1 if with_ood else -0.1) for place in range(len(metrics))]
            right.errorbar(places, means, spreads, fmt="o", **look)
            right.set_xticks(range(len(metrics)), metrics)
    _finish(left, "(a) PGD training", "pseudo-labelled images", "PGD100 accuracy (%)")
    _finish(right, "(b) RST", "attack", "accuracy (%)")
    return figure


def _figure2(plan: Recipe, outcomes: Outcomes) -> Figure:
    figure, (left, right) = style.figure(1, 2)
    for row in plan.rows:
        axes, column = (left, "train") if row.name.startswith("a/") else (right, "clean")
        for seed, outcome in enumerate(outcomes[row.name]):
            errors = [100 * (1 - value) for value in outcome.curves[column]]
            label = None if seed else "OAT" if row.setup.ood else "no OOD data"
            axes.plot(outcome.curves["step"], errors, color=_colour(row), label=label)
    tested = "test" if plan.rows[0].setup.config.selection == "paper" else "validation"
    _finish(left, "(a) Random labels", "step", "training error (%)")
    _finish(right, "(b) True labels", "step", f"{tested} error (%)")
    return figure


def _finish(axes: Axes, title: str, across: str, up: str) -> None:
    axes.set(title=title, xlabel=across, ylabel=up)
    if axes.has_data():
        axes.legend(frameon=False)
    else:
        axes.set_visible(False)


def key(label: str, colour: str, marker: str) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, color=colour, label=label)
