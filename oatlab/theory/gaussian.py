"""Exact expectations for logistic regression on Gaussian features, with or without an attack.

The loss depends on the features z only through the margin a = w·z, which is Gaussian, and each
feature's mean given a is linear in a. An integral over d + 1 features is therefore an integral
over one variable.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit, ndtr

Array = NDArray[np.float64]

# One quadrature rule for all x would miss the attack's jump, and a sigmoid that is much narrower
# than the density. So the line is cut wherever either bends, and each piece gets Gauss-Legendre.
_NORMAL_CUTS = np.array([-8.5, -4.5, -2.0, 0.0, 2.0, 4.5, 8.5])
_SIGMOID_CUTS = np.array([-30.0, -10.0, -3.0, 0.0, 3.0, 10.0, 30.0])
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(12)


@dataclass(frozen=True)
class Mixture:
    """Labelled data as a mixture: component c has independent features N(mean[c], std[c]²).

    A column stands for `count` features that are alike, so that any d costs the same.
    Leading axes, as in a map over parameters, broadcast.
    """

    share: Array  # component
    t: Array  # component: the target value in the cross-entropy
    mean: Array  # component × column
    std: Array  # column, or component × column
    count: Array  # column


class Expected(NamedTuple):
    """Means in each component, with r = σ(w·z̄) − t and push = sign(σ(w·z) − t).

    The attack is z̄ = z + λ·sign(w)·push, so ∂L/∂w = E[r·z̄] = r_z + λ·sign(w)·r_push.
    """

    push: Array  # component
    r_push: Array  # component
    r_z: Array  # component × column


def expected(mixture: Mixture, w: Array, lam: ArrayLike) -> Expected:
    centre, spread, l1 = (value[..., None] for value in _margin(mixture, w))
    attack_shift = np.asarray(lam)[..., None, None] * l1  # how far the attack moves the margin
    t = mixture.t[..., None]
    # Comparing margins keeps the sign right where σ(a) has rounded to 0 or 1.
    threshold = logit(t)
    scale = np.where(spread > 0, spread, 1.0)

    # The attack moves a margin away from `threshold`, so a bend of σ(w·z̄) comes from one side.
    bends = np.clip(threshold, _SIGMOID_CUTS - attack_shift, _SIGMOID_CUTS + attack_shift)
    jump = np.broadcast_to(threshold, bends[..., :1].shape)
    x, weight = _normal_rule((np.concatenate([bends, jump], axis=-1) - centre) / scale)

    margin = centre + spread * x
    push = np.sign(margin - threshold)
    r = weight * (expit(margin + attack_shift * push) - t)
    slope = w * mixture.std**2 / scale  # E[z | x] = mean + slope·x
    r_z = mixture.mean * r.sum(-1, keepdims=True) + slope * (r * x).sum(-1, keepdims=True)
    return Expected((weight * push).sum(-1), (r * push).sum(-1), r_z)


def accuracy(mixture: Mixture, w: Array, lam: float) -> Array:
    """P(sign(w·z̄) = +1) under the worst ℓ∞ attack, for data whose label is +1.

    A margin of exactly 0 is a coin toss.
    """
    centre, spread, l1 = _margin(mixture, w)
    worst = centre - lam * l1
    smooth = ndtr(worst / np.where(spread > 0, spread, 1.0))
    return np.where(spread > 0, smooth, np.heaviside(worst, 0.5)) @ mixture.share


def _margin(mixture: Mixture, w: Array) -> tuple[Array, Array, Array]:
    """The mean and standard deviation of w·z in each component, and ‖w‖₁."""
    centre = (w * mixture.mean) @ mixture.count
    spread = np.sqrt((w * mixture.std) ** 2 @ mixture.count)
    return centre, spread, np.asarray(np.abs(w) @ mixture.count)


def _normal_rule(cuts: Array) -> tuple[Array, Array]:
    """Points x and weights with Σ weight·f(x) = E[f(N(0, 1))], if f is smooth between the cuts."""
    fixed = np.broadcast_to(_NORMAL_CUTS, (*cuts.shape[:-1], len(_NORMAL_CUTS)))
    edges = np.concatenate([fixed, cuts], axis=-1).clip(_NORMAL_CUTS[0], _NORMAL_CUTS[-1])
    edges.sort(axis=-1)
    half = (edges[..., 1:, None] - edges[..., :-1, None]) / 2
    x = edges[..., :-1, None] + half * (1 + _NODES)
    weight = half * _NODE_WEIGHTS * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
    return x.reshape(*cuts.shape[:-1], -1), weight.reshape(*cuts.shape[:-1], -1)
