"""Heat maps over two parameters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oatlab.theory import AdversarialModel, StandardModel, error_map
from oatlab.theory.gaussian import Array
from oatlab.theory.verdicts import TOLERANCE
from oatlab.views.style import figure
from oatlab.views.theory.parts import expect


def error_maps(model: AdversarialModel, tolerance: float = TOLERANCE) -> Figure:
    """The errors of Theorems 1-3 over (η, λ), with a line at the tolerance."""
    expect(model, AdversarialModel)
    etas, lams = np.linspace(0, 4.9, 50), np.linspace(0.03, 1.5, 50)
    made, row = figure(1, 3, size=(10, 3.6))
    for theorem, axes in enumerate(row, start=1):
        errors = 100 * error_map(theorem, model, etas, lams)
        _heatmap(axes, errors, vmin=0, vmax=100, cmap="rocket_r", cbar=False)
        if errors.min() < 100 * tolerance < errors.max():
            centres = np.arange(50) + 0.5
            edge = axes.contour(centres, centres, errors, [100 * tolerance], colors="black")
            axes.clabel(edge, fmt="%g%%", fontsize=9)
        _ticks(axes, etas, np.arange(5), lams, np.arange(1, 7) / 4)
        title = f"Theorem {theorem} (w1 = {model.w1 if theorem == 3 else 0:g})"
        axes.set(xlabel="η", ylabel="λ", title=title)
    made.colorbar(row[0].collections[0], ax=row, extend="max", label="the paper's error (%)")
    return made


def label_map(model: StandardModel) -> Figure:
    """The OOD gradient on w2 at w2 = 0, over (t, P(q = +1)). Where it is 0, w2 stays at 0."""
    expect(model, StandardModel)
    grid = np.linspace(0.1, 0.9, 9)
    at_zero = [
        [model.replace(w2=0, t=t, p_plus=p_plus).exact().grad_undesirable for t in grid]
        for p_plus in grid
    ]
    made, axes = figure(size=(7.5, 4.2))
    top = max(np.abs(at_zero).max(), 0.01)
    _heatmap(
        axes,
        np.round(at_zero, 2) + 0.0,  # adding 0.0 turns −0.0 into 0.0
        vmin=-top,
        vmax=top,
        cmap="vlag",
        annot=True,
        annot_kws={"fontsize": 9},
        cbar_kws={"label": "∂L/∂w2 at w2 = 0"},
    )
    _ticks(axes, grid, grid, grid, grid)
    axes.set(xlabel="the OOD label t", ylabel="P(q = +1)")
    return made


def _heatmap(axes: Axes, values: Array, **options: Any) -> None:
    import seaborn  # It brings pandas and takes a second, which notebook 01 need not wait for.

    axes.grid(False)
    seaborn.heatmap(values, ax=axes, xticklabels=False, yticklabels=False, **options)
    axes.invert_yaxis()


def _ticks(axes: Axes, xs: Array, x_marks: Any, ys: Array, y_marks: Any) -> None:
    """Seaborn counts cells along its axes; mark them with the parameters' values."""
    for axis, values, marks in (axes.xaxis, xs, x_marks), (axes.yaxis, ys, y_marks):
        places = np.interp(marks, values, np.arange(len(values)) + 0.5)
        axis.set_ticks(places, [f"{mark:g}" for mark in marks])
