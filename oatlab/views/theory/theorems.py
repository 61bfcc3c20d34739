"""Notebooks 02 and 03: the exact value, the simulation and the paper's value, side by side."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oatlab.theory import AdversarialModel, StandardModel, error_map, verdict
from oatlab.theory.adversarial import exact_values, paper_values
from oatlab.theory.gaussian import Array
from oatlab.theory.verdicts import TOLERANCE
from oatlab.views.style import GUIDE, NONROBUST, figure
from oatlab.views.theory import common
from oatlab.views.theory.common import APPROXIMATE, EXACT, QUANTITIES, SIMULATED, Explorer, slider


def explore_theorems(model: AdversarialModel) -> Explorer:
    """Theorems 1-3 against η, under sliders for η, λ, w1, v and d."""
    common.require_model(model, AdversarialModel)
    sliders = {
        "eta": slider("η", 0.0, 6.0, model.eta, 0.05),
        "lam": slider("λ", 0.0, 1.5, model.lam, 0.05),
        "w1": slider("w1", 0.0, 3.0, model.w1, 0.05),
        "v": slider("v", 0.0, 2.0, model.v, 0.05),
        "d": slider("d", 1, 200, model.d, 1),
    }
    top_eta, top_lam, top_v = (sliders[name].high for name in ("eta", "lam", "v"))
    etas = top_eta * np.linspace(0, 1, 60) ** 2  # closer together near 0, where the curves bend
    # Limits that hold whatever the sliders do, so that only the lines need drawing again.
    tops = {
        "shift": top_lam,
        "grad_robust": top_lam / 2 + 0.4 * top_v,
        "grad_nonrobust": (top_eta + top_lam) / 2,
    }
    fig, row = figure(1, 3, size=(10, 3.6))
    lines = []
    for axes, (name, top) in zip(row, tops.items(), strict=True):
        label, colour = QUANTITIES[name]
        styles = {"color": colour, **EXACT}, APPROXIMATE, {"color": colour, **SIMULATED}
        lines.append([axes.plot([], [], **style)[0] for style in styles])
        bottom = -top if name == "grad_robust" and model.w1 < 0 else -0.05 * top
        axes.set(xlabel="η", ylabel=label, xlim=(-0.1, top_eta + 0.1), ylim=(bottom, 1.05 * top))
    samples = max(2, 400_000 // int(sliders["d"].high))  # fewer when each is long
    simulated = f"{samples:,} samples at the slider's η"
    entries = {"exact": EXACT, simulated: SIMULATED, "the paper's approximation": APPROXIMATE}
    common.legend(fig, entries)
    note = common.footnote(fig, 5)

    def draw(**values: float) -> list[Artist]:
        now = model.replace(**values)
        sampled = now.simulate(samples)
        exact, paper = exact_values(now, etas, now.lam), paper_values(now, etas, now.lam)
        for index, name in enumerate(tops):
            lines[index][0].set_data(etas, exact[index])
            lines[index][1].set_data(etas, paper[index])
            lines[index][2].set_data([now.eta], [getattr(sampled, name)])
        note.set_text(_verdicts(now, (1, 2) if now.w1 == 0 else (3,)))
        return [*(line for three in lines for line in three), note]

    return Explorer(fig, draw, sliders)


def explore_label(model: StandardModel) -> Explorer:
    """Theorem 5's gradient against w2, under sliders for t, P(q = +1), κ and σ1."""
    common.require_model(model, StandardModel)
    sliders = {
        "t": slider("t", 0.0, 1.0, model.t, 0.05),
        "p_plus": slider("P(q = +1)", 0.0, 1.0, model.p_plus, 0.05),
        "kappa": slider("κ", 0.0, 2.0, model.kappa, 0.05),
        "sigma1": slider("σ1", 0.0, 2.0, model.sigma1, 0.05),
    }
    weights = np.linspace(-3, 3, 61)
    fig, axes = figure(size=(8, 3.2))
    top = 0.5 * sliders["kappa"].high + 0.2 * model.sigma2
    axes.set(xlabel="w2", ylabel=QUANTITIES["grad_undesirable"][0], xlim=(-3, 3), ylim=(-top, top))
    axes.axhline(0, color=GUIDE, linewidth=0.8)
    axes.axvline(0, color=GUIDE, linewidth=0.8)
    styles = {
        "exact": {"color": NONROBUST, **EXACT},
        "Eq. 20": APPROXIMATE,
        "where w2 comes to rest": {"color": NONROBUST, **SIMULATED, "marker": "D"},
    }
    exact, paper, rest = (axes.plot([], [], **style)[0] for style in styles.values())
    common.legend(fig, styles)
    note = common.footnote(fig, 1)

    def draw(**values: float) -> list[Artist]:
        models = [model.replace(**values, w2=w2) for w2 in weights]
        curve = np.array([one.exact().grad_undesirable for one in models])
        exact.set_data(weights, curve)
        height = max(top, 1.05 * np.abs(curve).max())
        axes.set_ylim(-height, height)
        paper.set_data(weights, [one.paper().grad_undesirable for one in models])
        # The loss is convex, so its gradient rises, and descent ends where that crosses 0.
        zero = np.interp(0, curve, weights, left=np.nan, right=np.nan)
        rest.set_data([zero], [0])
        where = "out of this range" if np.isnan(zero) else f"to {round(zero, 2) + 0.0:.2f}"
        outcome = f"the OOD data alone take w2 {where}"
        if np.abs(curve).max() < 1e-9:
            rest.set_data([], [])
            outcome = "w2 has no gradient, and stays where it is"
        note.set_text(f"With w1 held at {model.w1:g}, {outcome}.")
        return [exact, paper, rest, note]

    return Explorer(fig, draw, sliders)


def error_maps(model: AdversarialModel, tolerance: float = TOLERANCE) -> Figure:
    """The errors of Theorems 1-3 over (η, λ), with a line at the tolerance."""
    common.require_model(model, AdversarialModel)
    etas, lams = np.linspace(0, 4.9, 50), np.linspace(0.03, 1.5, 50)
    fig, row = figure(1, 3, size=(10, 3.6))
    for theorem, axes in enumerate(row, start=1):
        errors = 100 * error_map(theorem, model, etas, lams)
        _heatmap(axes, errors)
        if errors.min() < 100 * tolerance < errors.max():
            centres = np.arange(50) + 0.5
            edge = axes.contour(centres, centres, errors, [100 * tolerance], colors="black")
            axes.clabel(edge, fmt="%g%%", fontsize=9)
        _ticks(axes, etas, np.arange(5), lams, np.arange(1, 7) / 4)
        title = f"Theorem {theorem} (w1 = {model.w1 if theorem == 3 else 0:g})"
        axes.set(xlabel="η", ylabel="λ", title=title)
    fig.colorbar(row[0].collections[0], ax=row, extend="max", label="the paper's error (%)")
    return fig


def _verdicts(model: AdversarialModel, theorems: tuple[int, ...]) -> str:
    found = [verdict(theorem, model) for theorem in theorems]
    heads = "    ".join(repr(one).splitlines()[0] + "." for one in found)
    reasons = dict.fromkeys(reason for one in found for reason in one.reasons)
    return "\n".join([heads, *reasons])


def _heatmap(axes: Axes, percentages: Array) -> None:
    import seaborn  # It brings pandas and takes a second, which notebook 01 need not wait for.

    axes.grid(False)
    bare = {"cbar": False, "xticklabels": False, "yticklabels": False}
    seaborn.heatmap(percentages, vmin=0, vmax=100, cmap="rocket_r", ax=axes, **bare)
    axes.invert_yaxis()


def _ticks(axes: Axes, xs: Array, x_marks: Any, ys: Array, y_marks: Any) -> None:
    """Seaborn counts cells along its axes; mark them with the parameters' values."""
    for axis, values, marks in (axes.xaxis, xs, x_marks), (axes.yaxis, ys, y_marks):
        places = np.interp(marks, values, np.arange(len(values)) + 0.5)
        axis.set_ticks(places, [f"{mark:g}" for mark in marks])
