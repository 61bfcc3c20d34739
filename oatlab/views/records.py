"""Figures of recorded results. Each says that it is recorded, and shows every seed."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oatlab.experiments.records import Record
from oatlab.views import style
from oatlab.views.results import colour_of, key

__all__ = ["curves", "gains", "levels"]

NAMES = {
    "clean": "clean",
    "aa": "AutoAttack",
    "worst": "worst case",
    "train-error": "training error",
}
COLUMNS = {
    "clean": "validation accuracy",
    "robust": "robust validation accuracy",
    "train": "training accuracy",
}


def gains(record: Record, metrics: Sequence[str] = ("clean",), checkpoint: str = "last") -> Figure:
    """Each row's paired gain over its baseline, with its 95% interval and the paper's gain."""
    rows = [name for name, row in record.rows.items() if row["against"] in record.rows]
    figure, panels = _rows_figure(record, rows, metrics, checkpoint)
    keys = [key("one seed", style.GUIDE, "|"), key("mean, 95% interval", style.GUIDE, "o")]
    for axes, metric in zip(panels, metrics, strict=True):
        axes.axvline(0, color=style.GUIDE, linewidth=1)
        axes.set_xlabel(f"gain, {_name(metric)} (points)")
        for place, name in enumerate(rows):
            row, colour = record.rows[name], _colour(record, name)
            pair = name, row["against"]
            if all(metric in record.metrics(each, checkpoint) for each in pair):
                mean, low, _ = (100 * it for it in record.difference(name, metric, checkpoint))
                half = None if math.isinf(low) else mean - low
                axes.errorbar(mean, place, xerr=half, fmt="o", color=colour, linewidth=2)
                each = zip(*record.paired([(it, metric) for it in pair], checkpoint), strict=True)
                gaps = [100 * (ours - theirs) for ours, theirs in each]
                axes.plot(gaps, [place] * len(gaps), "|", color=colour, markersize=11)
            if (theirs := record.paper_gain(name, metric)) is not None:
                axes.plot(100 * theirs, place, "x", color=style.PAPER)
                keys[2:] = [key("the paper's gain, at full size", style.PAPER, "x")]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def levels(
    record: Record,
    metrics: Sequence[str] = ("clean",),
    checkpoint: str = "last",
    yours: Mapping[str, Mapping[str, float]] | None = None,
) -> Figure:
    """Every seed of every row. `yours` maps rows to your own accuracies, drawn as stars."""
    rows, yours = list(record.rows), yours or {}
    figure, panels = _rows_figure(record, rows, metrics, checkpoint)
    for axes, metric in zip(panels, metrics, strict=True):
        axes.set_xlabel(f"accuracy, {_name(metric)} (%)")
        for place, name in enumerate(rows):
            if metric in record.metrics(name, checkpoint):
                each = 100 * np.array(record.values(name, metric, checkpoint))
                axes.plot(each, [place] * len(each), "o", color=_colour(record, name), alpha=0.7)
            if metric in yours.get(name, {}):
                axes.plot(100 * yours[name][metric], place - 0.25, "*", color=style.TWIN, ms=12)
    keys = [key("a recorded seed", style.GUIDE, "o")]
    keys += [key("your run", style.TWIN, "*")] * bool(yours)
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    return figure


def curves(record: Record, columns: Sequence[str] = ("train", "clean")) -> Figure:
    """The validation curves of every seed: "train", "clean" or "robust"."""
    figure, panels = style.figure(1, len(columns), squeeze=False)
    for axes, column in zip(panels[0], columns, strict=True):
        axes.set(xlabel="step", ylabel=f"{COLUMNS[column]} (%)")
        for name in record.rows:
            for count, each in enumerate(record.curves(name)):
                look = {"color": _colour(record, name), "label": None if count else name}
                axes.plot(each["step"], 100 * np.array(each[column]), linewidth=1.3, **look)
    panels[0, 0].legend(frameon=False)
    figure.suptitle(f"{record.title}. Recorded, a line a seed", fontsize=11)
    return figure


def _rows_figure(
    record: Record, rows: list[str], metrics: Sequence[str], checkpoint: str
) -> tuple[Figure, list[Axes]]:
    size = (min(10, 4.8 + 2.2 * len(metrics)), 1.7 + 0.33 * len(rows))
    figure, panels = style.figure(1, len(metrics), size=size, sharey=True, squeeze=False)
    panels[0, 0].set_yticks(range(len(rows)), rows)
    panels[0, 0].set_ylim(len(rows) - 0.4, -0.6)
    figure.suptitle(f"{record.title}. Recorded, {checkpoint} checkpoint", fontsize=11)
    return figure, list(panels[0])


def _name(metric: str) -> str:
    return NAMES.get(metric, metric.upper())


def _colour(record: Record, row: str) -> str:
    return colour_of(record.config(row), record.rows[row]["ood"])
