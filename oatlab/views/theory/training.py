"""Notebooks 02 and 03: what α does to a linear model in training."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from oatlab.theory import AdversarialModel, StandardModel
from oatlab.theory.descent import Descent
from oatlab.theory.gaussian import Array
from oatlab.views.style import BASELINE, OAT, TWIN, figure
from oatlab.views.theory.common import EXACT, legend, require_model

Model = AdversarialModel | StandardModel
_BASELINE: dict[str, Any] = {"color": BASELINE, "linewidth": 1.5}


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
