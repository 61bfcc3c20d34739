"""Full-batch gradient descent on target loss + α · OOD loss (Eq. 9)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from oatlab.theory import checks
from oatlab.theory.gaussian import Array, Mixture, accuracy, expected


@dataclass(frozen=True)
class Descent:
    """The path of a training run: entry i of each array is the state after i steps."""

    robust_weight: Array  # w1
    nonrobust_weight: Array  # the sum of all the other weights
    standard_accuracy: Array  # exact, on the target distribution
    robust_accuracy: Array  # exact, under the attack or with the undesirable feature misleading
    weights: Array  # at the end only: w1 and the others, where features that are alike have one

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
    terms: Sequence[tuple[float, Mixture]],
    *,
    lam: float,
    steps: int,
    learning_rate: float | None,
) -> Array:
    """The weights after 0, 1, …, `steps` steps on Σ factor · (attacked loss on the mixture)."""
    # Every step's weights are kept, so memory limits the number of steps.
    steps = checks.integer("steps", steps, 0, 20_000_000 // len(start))
    if learning_rate is None:
        learning_rate = 1 / sum(factor * _curvature(mixture, lam) for factor, mixture in terms)
    else:
        checks.number("learning_rate", learning_rate, 0)

    path = np.empty((steps + 1, len(start)))
    path[0] = w = start
    for step in range(1, steps + 1):
        r_z, r_push = np.zeros_like(w), 0.0
        for factor, mixture in terms:
            term_z, term_push = _gradient(mixture, w, lam)
            r_z, r_push = r_z + factor * term_z, r_push + factor * term_push
        # The gradient is r_z + λ·sign(w)·r_push. The attack's part only ever pulls a weight towards
        # 0, so it stops there (a proximal step) instead of hopping from side to side for ever.
        w = w - learning_rate * r_z
        path[step] = w = np.sign(w) * np.maximum(np.abs(w) - learning_rate * lam * r_push, 0)
    return path


def summarise(path: Array, standard: Mixture, robust: Mixture, lam: float) -> Descent:
    w = path[:, None, :]
    return Descent(
        robust_weight=path[:, 0].copy(),
        nonrobust_weight=path[:, 1:] @ standard.count[1:],
        standard_accuracy=accuracy(standard, w, 0.0),
        robust_accuracy=accuracy(robust, w, lam),
        weights=path[-1].copy(),
    )


def check_mixing(alpha: float, shared: float) -> None:
    checks.number("alpha (the OOD weight)", alpha, 0)
    checks.number("shared (the fraction of OOD data that carry the feature)", shared, 0, 1)


def _gradient(mixture: Mixture, w: Array, lam: float) -> tuple[Array, float]:
    if mixture.std.any() or (mixture.t < 1).any():
        _, r_push, r_z = expected(mixture, w, lam)
        return mixture.share @ r_z, float(mixture.share @ r_push)
    # A finite sample of the target needs no integral. Its label is 1, so the attack pushes down.
    margin = mixture.mean @ (w * mixture.count) - lam * (np.abs(w) @ mixture.count)
    r = mixture.share * (expit(margin) - 1)
    return r @ mixture.mean, -r.sum()


def _curvature(mixture: Mixture, lam: float) -> float:
    """About the largest eigenvalue of the Hessian, E[z̄ z̄ᵀ]/4: its inverse is a safe step."""
    means = np.linalg.norm(mixture.mean * np.sqrt(np.outer(mixture.share, mixture.count)), ord=2)
    attack = lam * np.sqrt(mixture.count.sum())
    return float((means + attack) ** 2 + mixture.std.max() ** 2) / 4
