"""Notebooks 02 and 03: the exact value, the simulation and the paper's value, side by side."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oatlab.messages import UserError
from oatlab.theory import AdversarialModel, StandardModel, error_map, verdict
from oatlab.theory.adversarial import exact_values, paper_values
from oatlab.theory.gaussian import Array
from oatlab.theory.verdicts import TOLERANCE
from oatlab.views.style import GUIDE, NONROBUST, figure
from oatlab.views.theory import common
from oatlab.views.theory.common import APPROXIMATE, EXACT, QUANTITIES, SIMULATED, Explorer, slider

Model = AdversarialModel | StandardModel
_SYMBOLS = {"eta": "η", "lam": "λ", "sigma1": "σ1", "sigma2": "σ2", "kappa": "κ"}


def convergence(model: Model, seed: int = 0) -> Figure:
    """Independent simulations of growing size, beside the exact and the paper's value."""
    common.require_model(model, AdversarialModel, StandardModel)
    sizes = [30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000]
    # With very many features the longest simulations would take minutes.
    sizes = [n for n in sizes if n * getattr(model, "d", 1) <= 1e8] or [10]
    runs = [model.simulate(n, seed * len(sizes) + index) for index, n in enumerate(sizes)]
    exact, paper = model.exact(), model.paper()
    names = [name for name in QUANTITIES if hasattr(exact, name)]
    fig, row = figure(1, len(names))
    for axes, name in zip(row, names, strict=True):
        label, colour = QUANTITIES[name]
        axes.axhline(getattr(exact, name), color=colour, **EXACT)
        axes.axhline(getattr(paper, name), **APPROXIMATE)
        means = [getattr(run, name) for run in runs]
        bars = [2 * getattr(run.stderr, name) for run in runs]
        axes.errorbar(sizes, means, bars, color=colour, ecolor=GUIDE, **SIMULATED)
        axes.set(xscale="log", xlabel="samples", ylabel=label)
        # Left to itself, the axis would magnify a difference in the sixth digit into a gulf.
        axes.update_datalim([(sizes[0], factor * getattr(exact, name)) for factor in (0.95, 1.05)])
        axes.autoscale_view()
    common.three_way_legend(fig, "simulated ± 2 standard errors")
    return fig


def gradients(model: Model, parameter: str, values: Iterable[float]) -> Figure:
    """Both weights' gradients as one parameter varies."""
    common.require_model(model, AdversarialModel, StandardModel)
    if parameter not in vars(model):
        raise UserError(f"{parameter!r} is not a parameter. Choose from {', '.join(vars(model))}.")
    if not (values := list(values)):
        raise UserError(f"There are no values of {parameter} to draw. Give at least one.")
    models = [model.replace(**{parameter: value}) for value in values]
    exact, paper = [one.exact() for one in models], [one.paper() for one in models]
    fig, axes = figure(size=(8, 3.6))
    styles = {}
    for name, (label, colour) in QUANTITIES.items():
        if name.startswith("grad") and hasattr(model.paper(), name):
            styles[label] = {"color": colour, **EXACT}
            axes.plot(values, [getattr(point, name) for point in exact], **styles[label])
            claimed = [getattr(point, name) for point in paper]
            axes.plot(values, claimed, **APPROXIMATE)
            end, text = (values[-1], claimed[-1]), f"paper's {label.split()[0]}"
            axes.annotate(text, end, (6, 0), textcoords="offset points", va="center", fontsize=9)
    axes.set(xlabel=_SYMBOLS.get(parameter, parameter), ylabel="expected gradient on OOD data")
    common.legend(fig, {f"exact {label}": style for label, style in styles.items()})
    return fig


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
    common.three_way_legend(fig, f"{samples:,} samples at the slider's η")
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
        _heatmap(axes, errors, vmin=0, vmax=100, cmap="rocket_r", cbar=False)
        if errors.min() < 100 * tolerance < errors.max():
            centres = np.arange(50) + 0.5
            edge = axes.contour(centres, centres, errors, [100 * tolerance], colors="black")
            axes.clabel(edge, fmt="%g%%", fontsize=9)
        _ticks(axes, etas, np.arange(5), lams, np.arange(1, 7) / 4)
        title = f"Theorem {theorem} (w1 = {model.w1 if theorem == 3 else 0:g})"
        axes.set(xlabel="η", ylabel="λ", title=title)
    fig.colorbar(row[0].collections[0], ax=row, extend="max", label="the paper's error (%)")
    return fig


def label_map(model: StandardModel) -> Figure:
    """The OOD gradient on w2 at w2 = 0, over (t, P(q = +1)). Where it is 0, w2 stays at 0."""
    common.require_model(model, StandardModel)
    grid = np.linspace(0.1, 0.9, 9)
    at_zero = [
        [model.replace(w2=0, t=t, p_plus=p_plus).exact().grad_undesirable for t in grid]
        for p_plus in grid
    ]
    fig, axes = figure(size=(7.5, 4.2))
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
    return fig


def _verdicts(model: Model, theorems: tuple[int, ...]) -> str:
    found = [verdict(theorem, model) for theorem in theorems]
    heads = "    ".join(repr(one).splitlines()[0] + "." for one in found)
    reasons = dict.fromkeys(reason for one in found for reason in one.reasons)
    return "\n".join([heads, *reasons])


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
