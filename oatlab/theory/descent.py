"""Full-batch gradient descent on target loss + α · OOD loss (Eq. 9)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from oatlab.theory import checks
from oatlab.theory.gaussian import Array, Clouds, accuracy, expected


@dataclass(frozen=True)
class Descent:
    """The path of a training run: entry i of each array is the state after i steps."""

    robust_weight: Array  # w1
    nonrobust_weight: Array  # the sum of all the other weights
    standard_accuracy: Array  # exact, on the target distribution
    robust_accuracy: Array  # exact, under the attack or with the undesirable feature misleading

    def __repr__(self) -> str:
        return (
            f"After {len(self.robust_weight) - 1} steps: "
            f"robust weight {self.robust_weight[-1]:.3f}, "
            f"non-robust weight {self.nonrobust_weight[-1]:.3f}, "
            f"standard accuracy {self.standard_accuracy[-1]:.1%}, "
            f"robust accuracy {self.robust_accuracy[-1]:.1%}"
        )


def descend(
    start: Array,
    terms: Sequence[tuple[float, Clouds]],
    *,
    lam: float,
    steps: int,
    learning_rate: float | None,
) -> Array:
    """The weights after 0, 1, …, `steps` steps on Σ factor · (attacked loss on the clouds)."""
    # The whole path is kept, so its size is what limits the steps.
    steps = checks.whole("steps", steps, 0, 20_000_000 // len(start))
    if learning_rate is None:
        learning_rate = 1 / sum(factor * _curvature(clouds, lam) for factor, clouds in terms)
    else:
        checks.number("learning_rate", learning_rate, 0)

    path = np.empty((steps + 1, len(start)))
    path[0] = w = start
    for step in range(1, steps + 1):
        r_z, r_push = np.zeros_like(w), 0.0
        for factor, clouds in terms:
            term_z, term_push = _gradient(clouds, w, lam)
            r_z, r_push = r_z + factor * term_z, r_push + factor * term_push
        # The gradient is r_z + λ·sign(w)·r_push. The attack's part only ever pulls a weight towards
        # 0, so it stops there (a proximal step) instead of hopping from side to side for ever.
        w = w - learning_rate * r_z
        path[step] = w = np.sign(w) * np.maximum(np.abs(w) - learning_rate * lam * r_push, 0)
    return path


def summarise(path: Array, standard: Clouds, robust: Clouds, lam: float) -> Descent:
    w = path[:, None, :]
    return Descent(
        robust_weight=path[:, 0].copy(),
        nonrobust_weight=path[:, 1:] @ standard.count[1:],
        standard_accuracy=accuracy(standard, w, 0.0),
        robust_accuracy=accuracy(robust, w, lam),
    )


def check_mixing(alpha: float, shared: float) -> None:
    checks.number("alpha (the OOD weight)", alpha, 0)
    checks.number("shared (the fraction of OOD data that carry the feature)", shared, 0, 1)


def _gradient(clouds: Clouds, w: Array, lam: float) -> tuple[Array, float]:
    if clouds.std.any() or (clouds.t < 1).any():
        _, r_push, r_z = expected(clouds, w, lam)
        return clouds.share @ r_z, float(clouds.share @ r_push)
    # A finite sample of the target needs no integral. Its label is 1, so the attack pushes down.
    margin = clouds.mean @ (w * clouds.count) - lam * (np.abs(w) @ clouds.count)
    r = clouds.share * (expit(margin) - 1)
    return r @ clouds.mean, -r.sum()


def _curvature(clouds: Clouds, lam: float) -> float:
    """About the largest eigenvalue of the Hessian, E[z̄ z̄ᵀ]/4: its inverse is a safe step."""
    means = np.linalg.norm(clouds.mean * np.sqrt(np.outer(clouds.share, clouds.count)), ord=2)
    attack = lam * np.sqrt(clouds.count.sum())
    return float((means + attack) ** 2 + clouds.std.max() ** 2) / 4
