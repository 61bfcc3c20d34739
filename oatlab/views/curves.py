"""From a run's records to its curves: the panel's points and limits, and a still figure."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from oatlab.data import ImageSet
from oatlab.evaluation.accuracy import sample
from oatlab.training import Run
from oatlab.training.validation import PROBES, confidence_profile
from oatlab.views import style
from oatlab.views.arms import SYMBOLS, watched

POINTS = 200  # on a curve, however long the run
Curve = tuple[np.ndarray, np.ndarray]


def of_run(run: Run) -> Figure:
    """It needs none of the run's data, so it draws a run from `Run.load` too."""
    colour = style.OAT if run.knob else style.BASELINE
    validated = bool(run.validation["step"])
    figure, panels = style.figure(1, 2 if validated else 1, squeeze=False)
    if validated:
        dashes = {"train": ":", "clean": "--", "robust": "-"}
        for name, dash in dashes.items():
            steps, values = accuracy(run, name, is_watched=False)
            if np.isfinite(values).any():
                label = "training images" if name == "train" else f"{name} (validation)"
                panels[0, 0].plot(steps, values, dash, marker=".", color=colour, label=label)
        panels[0, 0].set_ylabel("accuracy (%)")
    drawn = per_step(run, max(1, run.steps_done))
    panels[0, -1].plot(*drawn["target_loss"], color=colour, label="target")
    if run.knob == "alpha":
        panels[0, -1].plot(*drawn["ood_loss"], "--", color=colour, label="OOD")
    panels[0, -1].set_ylabel("loss")
    for axes in panels[0]:
        axes.set_xlabel("step")
        axes.legend(frameon=False)
    kind = f"OAT, {SYMBOLS[run.knob]} = {getattr(run, run.knob):g}" if run.knob else "No OOD data"
    progress = f"step {run.steps_done:,}" + (
        f" of {run.config.steps:,}" if run.config.steps else ""
    )
    figure.suptitle(f"{kind}, {progress}", fontsize=11)
    return figure


def per_step(run: Run, span: int) -> dict[str, Curve]:
    """The losses and the knob, averaged so that `span` steps come to at most POINTS points."""
    history, width = run.history, math.ceil(span / POINTS)
    columns = {"target_loss": "target_loss"}
    if run.knob:
        columns |= {"ood_loss": "ood_loss", "knob": run.knob}
    steps = bin_means(history["step"], width)
    return {name: (steps, bin_means(history[column], width)) for name, column in columns.items()}


def accuracy(run: Run, name: str, is_watched: bool) -> Curve:
    """In percent. A long record is thinned, and keeps its newest point."""
    if is_watched:
        steps, values = list(watched(run, name)), list(watched(run, name).values())
    else:
        steps, values = run.validation["step"], run.validation[name]
    keep = list(range(0, len(steps) - 1, math.ceil(len(steps) / POINTS) or 1))
    keep += [-1] if steps else []
    return np.array(steps)[keep], 100 * np.array(values)[keep]


def profile(run: Run) -> Curve:
    """The latest mean probability, in percent, of the first, second, ... choice on OOD images."""
    latest = run.validation["ood_profile"][-1] if run.validation["step"] else []
    return np.arange(1, len(latest) + 1), 100 * np.array(latest)


def borrowed_profile(baseline: Run, ood: ImageSet) -> Curve:
    """The same for a run that has no OOD images of its own."""
    means = np.array(confidence_profile(baseline.model, sample(ood, PROBES)))
    return np.arange(1, len(means) + 1), 100 * means


def limits(name: str, values: np.ndarray, run: Run) -> tuple[float, float]:
    """Room for `values`. Limits move in jumps, because each move costs a new background."""
    chance = math.log(len(run.target.classes))  # the loss of a uniform prediction
    values = values[np.isfinite(values)]
    bottom, top = float(values.min(initial=chance)), float(values.max(initial=0))
    if name == "accuracy":
        return 0, 60 if top <= 60 and run.config.method != "standard" else 100
    if name == "profile":
        return 0, 50 if top <= 50 and len(run.target.classes) > 4 else 100
    if name == "target_loss":
        high = math.ceil(2 * max(top, chance + 0.1)) / 2 if top < 5 else round_up(top)
        return math.floor(2 * bottom) / 2, high
    if name == "ood_loss" and run.knob == "alpha":  # Against a uniform label, no loss is lower.
        return chance, chance + round_up(max(top - chance, 0.2))
    return 0, round_up(max(top, 1))


def bin_means(values: Sequence[float], width: int) -> np.ndarray:
    """The means of consecutive groups of `width`. Old points stay put as a run grows."""
    if not len(values):
        return np.empty(0)
    starts = np.arange(0, len(values), width)
    sums = np.add.reduceat(np.asarray(values, dtype=float), starts)
    return sums / np.minimum(width, len(values) - starts)


def round_up(value: float) -> float:
    """The least of ..., 0.5, 1, 2, 5, 10, 20, ... that is not below `value`."""
    power = 10 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value * (1 - 1e-9))
