"""Notebooks 01-03: the samples, the decision boundary and the attack, in a plane.

The robust feature runs across, and the non-robust ones run up.
"""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy.special import expit

from oatlab.theory import AdversarialModel, StandardModel, TsiprasModel
from oatlab.theory.gaussian import Array, accuracy
from oatlab.views.style import BASELINE, GUIDE, NONROBUST, OAT, TWIN, figure
from oatlab.views.theory.common import EXACT, Explorer, require_model, slider

SHOWN = 60  # samples of each kind
LABELS = np.resize([1.0, -1.0], SHOWN)
_LEGEND: dict[str, Any] = {"loc": "outside right center", "frameon": False, "fontsize": 9}


def explore_attack(model: TsiprasModel) -> Explorer:
    """Tsipras' samples under attack, for the classifier s·x1 + (1 − s)·(the weak average)."""
    require_model(model, TsiprasModel)
    rng = np.random.default_rng(0)
    x1 = np.where(rng.random(SHOWN) < model.p, LABELS, -LABELS)
    average = rng.normal(model.eta * LABELS, 1 / np.sqrt(model.d))
    jitter = rng.uniform(-0.35, 0.35, SHOWN)  # or the samples would hide each other
    points = np.column_stack([x1 + jitter, average])

    fig, axes = figure(size=(8.5, 3.1))
    _scatter(axes, points)
    arrows = _arrows(axes, points)
    (boundary,) = axes.plot([], [], color=OAT, label="decision boundary", **EXACT)
    top = 2.5 * np.abs(average).max()
    axes.set(xlim=(-1.7, 1.7), xticks=[-1, 0, 1], ylim=(-top, top))
    axes.set(xlabel="robust feature x1 (±1, spread out to show the samples)")
    axes.set(ylabel="average of the weak features")
    title = axes.set_title(" ", fontsize=10)
    fig.legend(**_LEGEND)

    def draw(share: float, lam: float) -> list[Artist]:
        normal = np.array([share, 1 - share])
        boundary.set_data(*_line(normal))
        moves = -lam * np.outer(LABELS, np.sign(normal))
        _aim(arrows, moves, LABELS * ((np.column_stack([x1, average]) + moves) @ normal))
        w = normal / [1, model.d]
        clean, attacked = (accuracy(model.mixture(), w, budget) for budget in (0, lam))
        title.set_text(f"accuracy: {clean:.1%} clean, {attacked:.1%} attacked")
        return [arrows, boundary, title]

    sliders = {
        "share": slider("weight on x1", 0.0, 1.0, 0.0, 0.02),
        "lam": slider("λ", 0.0, 0.7, model.lam, 0.01),
    }
    return Explorer(fig, draw, sliders)


def explore_boundary(
    model: AdversarialModel | StandardModel, alpha: float = 1.0, **options: Any
) -> Explorer:
    """The classifier of `model.train(alpha, **options)`, and its predictions on OOD data."""
    require_model(model, AdversarialModel, StandardModel)
    if isinstance(model, AdversarialModel):
        lam, target, ood = model.lam, *_samples(model.u, model.v, model.eta, 1, model.d, 0.5)
        across, up, hard = "robust feature z1", "non-robust features, combined", "attacked"
    else:
        lam = 0.0
        target, ood = _samples(model.u, model.sigma1, model.kappa, model.sigma2, 1, model.p_plus)
        across, up, hard = "desirable feature z1", "undesirable feature z2", "with z2 shuffled"

    baseline = model.train(0.0, **options).weights
    # The plane holds z1, and the combination of the other features that the baseline relies on.
    relied_on = np.broadcast_to(baseline[1:] if baseline[1:].any() else 1.0, target.shape[1] - 1)
    plane = np.zeros((target.shape[1], 2))
    plane[0, 0], plane[1:, 1] = 1, relied_on / np.linalg.norm(relied_on)

    def per_feature(weights: Array) -> Array:  # Features that are alike share one weight.
        return np.r_[weights[0], np.broadcast_to(weights[1:], len(relied_on))]

    fig, (left, right) = figure(1, 2, size=(10, 3.1), width_ratios=[1.25, 1])
    _scatter(left, target @ plane)
    left.plot(*(ood @ plane).T, "x", color=NONROBUST, markersize=5, label="OOD")
    arrows = [_arrows(left, target @ plane)] if lam else []
    left.set(xlabel=across, ylabel=up, xlim=left.get_xlim(), ylim=left.get_ylim())
    left.plot(*_line(per_feature(baseline) @ plane), color=BASELINE, label="α = 0")
    (boundary,) = left.plot([], [], color=OAT, label="your α", **EXACT)
    title = left.set_title(" ", fontsize=10)
    fig.legend(**_LEGEND)

    heights = np.sort(ood @ plane[:, 1])
    right.axhline(50, color=GUIDE, linestyle=":", linewidth=1.2)
    slope = per_feature(baseline) @ plane[:, 1]
    right.plot(heights, 100 * expit(heights * slope), color=BASELINE)
    (dots,) = right.plot([], [], "x", color=NONROBUST, markersize=5)
    (curve,) = right.plot([], [], color=NONROBUST, **EXACT)
    right.set(xlabel=up, ylabel="predicted P(y = +1) (%)", ylim=(-3, 103))
    right.set_title("predictions on OOD data", fontsize=10)

    def draw(alpha: float) -> list[Artist]:
        path = model.train(alpha, **options)
        w = per_feature(path.weights)
        boundary.set_data(*_line(w @ plane))
        moves = -lam * np.outer(LABELS, np.sign(w))
        for quiver in arrows:
            _aim(quiver, moves @ plane, LABELS * ((target + moves) @ w))
        dots.set_data(ood @ plane[:, 1], 100 * expit(ood @ w))
        curve.set_data(heights, 100 * expit(heights * (w @ plane[:, 1])))
        clean, robust = path.standard_accuracy[-1], path.robust_accuracy[-1]
        title.set_text(f"accuracy: {clean:.1%} clean, {robust:.1%} {hard}")
        return [*arrows, boundary, dots, curve, title]

    return Explorer(fig, draw, {"alpha": slider("α", 0.0, 2.0, alpha, 0.01)})


def _samples(
    u: float, v: float, mean: float, std: float, d: int, p_plus: float
) -> tuple[Array, Array]:
    """Target and OOD features as in Eq. 4 and 18, a row a sample."""
    rng = np.random.default_rng(0)
    q = np.where(rng.random(SHOWN) < p_plus, 1.0, -1.0)
    target = rng.normal(LABELS, u), rng.normal(mean * LABELS[:, None], std, (SHOWN, d))
    ood = rng.normal(0, v, SHOWN), rng.normal(mean * q[:, None], std, (SHOWN, d))
    return np.column_stack(target), np.column_stack(ood)


def _scatter(axes: Axes, points: Array) -> None:
    axes.plot(*points[LABELS > 0].T, "o", color=GUIDE, markersize=5, label="y = +1")
    axes.plot(*points[LABELS < 0].T, "^", color=GUIDE, mfc="white", markersize=6, label="y = −1")


def _arrows(axes: Axes, starts: Array) -> Any:
    axes.plot([], [], color="#BBBBBB", marker=">", markersize=4, label="right after attack")
    axes.plot([], [], color=TWIN, marker=">", markersize=4, label="wrong after attack")
    still = np.zeros(len(starts))
    return axes.quiver(*starts.T, still, still, angles="xy", scale_units="xy", scale=1, width=0.003)


def _aim(arrows: Any, moves: Array, margins: Array) -> None:
    arrows.set_UVC(*moves.T)
    arrows.set_color(np.where(margins > 0, "#BBBBBB", TWIN).tolist())


def _line(normal: Array) -> Array:
    """The x and y of two far points on the line through 0 with this normal."""
    along = np.array([-normal[1], normal[0]]) / max(np.hypot(*normal), 1e-12)
    return np.outer(along, [-100, 100])
