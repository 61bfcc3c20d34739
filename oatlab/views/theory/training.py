"""Notebooks 02 and 03: what α does to a linear model in training."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from oatlab.theory import AdversarialModel, StandardModel
from oatlab.theory.descent import Descent
from oatlab.theory.gaussian import Array
from oatlab.views.style import BASELINE, OAT, TWIN, figure
from oatlab.views.theory.common import EXACT, Explorer, legend, require_model, slider

Model = AdversarialModel | StandardModel
_BASELINE: dict[str, Any] = {"color": BASELINE, "linewidth": 1.5}


def explore_training(
    model: Model, alpha: float = 1.0, shared: float = 1.0, **options: Any
) -> Explorer:
    """The paths of `model.train(alpha, shared=shared, **options)`, beside those at α = 0."""
    require_model(model, AdversarialModel, StandardModel)
    first = _series(model.train(alpha, shared=shared, **options))
    baseline = _series(model.train(0.0, **options))
    fig, row = figure(1, 4, size=(10, 3.3))
    lines, titles = [], []
    for index, (axes, label) in enumerate(zip(row, _labels(model), strict=True)):
        axes.plot(baseline[index], **_BASELINE)
        lines.append(axes.plot(first[index], color=OAT, **EXACT)[0])
        titles.append(axes.set_title(" ", fontsize=10))
        axes.set(xlabel="step", ylabel=label)
        low, high = axes.get_ylim()
        axes.set_ylim((min(low, 0), 1.3 * high) if index < 2 else (min(low, 45), 101))
    legend(fig, {"no OOD data": _BASELINE, "OAT": {"color": OAT, **EXACT}})

    def draw(alpha: float, shared: float) -> list[Artist]:
        for index, values in enumerate(_series(model.train(alpha, shared=shared, **options))):
            lines[index].set_ydata(values)
            low, high = row[index].get_ylim()
            if values.min() < low or values.max() > high:
                room = 0.2 * (high - low)
                row[index].set_ylim(min(low, values.min() - room), max(high, values.max() + room))
            shown = "{:.2f}".format if index < 2 else "{:.1f}%".format
            titles[index].set_text(f"{shown(baseline[index][-1])} → {shown(values[-1])}")
        return [*lines, *titles]

    sliders = {
        "alpha": slider("α", 0.0, 5.0, alpha, 0.05),
        "shared": slider("shared", 0.0, 1.0, shared, 0.05),
    }
    return Explorer(fig, draw, sliders)


def alpha_sweep(model: Model, **options: Any) -> Figure:
    """Where `model.train(alpha, **options)` ends, with `shared` at 1 and at 0."""
    require_model(model, AdversarialModel, StandardModel)
    alphas = np.logspace(-2, 2, 17)
    baseline = _series(model.train(0.0, **options))[:, -1]
    styles = {
        "no OOD data": _BASELINE,
        "OOD data with a hidden label q": {"color": OAT, **EXACT},
        "OOD data with mean 0": {"color": TWIN, "linestyle": "-.", "linewidth": 1.8},
    }
    fig, row = figure(1, 4, size=(10, 3.2))
    for shared, style in zip((1.0, 0.0), list(styles.values())[1:], strict=True):
        ends = [_series(model.train(alpha, shared=shared, **options))[:, -1] for alpha in alphas]
        for axes, values in zip(row, np.transpose(ends), strict=True):
            axes.plot(alphas, values, **style)
    for axes, label, end in zip(row, _labels(model), baseline, strict=True):
        axes.plot(alphas[[0, -1]], [end, end], **_BASELINE)
        axes.set(xscale="log", xlabel="α", ylabel=label)
        if np.ptp(axes.get_ylim()) < 0.1:  # The axis would magnify a rounding error into a gap.
            axes.set_ylim(end - 1, end + 1)
        axes.set_xticks([0.01, 0.1, 1, 10, 100], ["0.01", "0.1", "1", "10", "100"])
    legend(fig, styles)
    return fig


def _series(path: Descent) -> Array:
    accuracies = 100 * path.standard_accuracy, 100 * path.robust_accuracy
    return np.array([path.robust_weight, path.nonrobust_weight, *accuracies])


def _labels(model: Model) -> list[str]:
    if isinstance(model, AdversarialModel):
        weights = ["robust weight w1", "Σ non-robust weights"]
        return [*weights, "clean accuracy (%)", "robust accuracy (%)"]
    weights = ["desirable weight w1", "undesirable weight w2"]
    return [*weights, "clean accuracy (%)", "accuracy, z2 shuffled (%)"]
