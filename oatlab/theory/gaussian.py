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

# One rule for the whole line would miss the attack's jump, and a sigmoid that is much narrower
# than the bell. So the line is cut wherever either bends, and each piece gets Gauss-Legendre.
_BELL_CUTS = np.array([-8.5, -4.5, -2.0, 0.0, 2.0, 4.5, 8.5])
_SIGMOID_CUTS = np.array([-30.0, -10.0, -3.0, 0.0, 3.0, 10.0, 30.0])
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(12)


@dataclass(frozen=True)
class Clouds:
    """Labelled data as a mixture: cloud c has independent features N(mean[c], std[c]²).

    A column stands for `count` features that are alike, so that any d costs the same.
    Leading axes, as in a map over parameters, broadcast.
    """

    share: Array  # cloud
    t: Array  # cloud: the target value in the cross-entropy
    mean: Array  # cloud × column
    std: Array  # column, or cloud × column
    count: Array  # column


class Expected(NamedTuple):
    """Means in each cloud, with r = σ(w·z̄) − t and push = sign(σ(w·z) − t).

    The attack is z̄ = z + λ·sign(w)·push, so ∂L/∂w = E[r·z̄] = r_z + λ·sign(w)·r_push.
    """

    push: Array  # cloud
    r_push: Array  # cloud
    r_z: Array  # cloud × column


def expected(clouds: Clouds, w: Array, lam: ArrayLike) -> Expected:
    centre, spread, l1 = (value[..., None] for value in _margin(clouds, w))
    reach = np.asarray(lam)[..., None, None] * l1  # how far the attack moves the margin
    t = clouds.t[..., None]
    # Comparing margins keeps the sign right where σ(a) has rounded to 0 or 1.
    turn = logit(t)
    scale = np.where(spread > 0, spread, 1.0)

    # The attack moves a margin away from `turn`, so each bend of σ(w·z̄) comes from one side of it.
    bends = np.clip(turn, _SIGMOID_CUTS - reach, _SIGMOID_CUTS + reach)
    jump = np.broadcast_to(turn, bends[..., :1].shape)
    x, weight = _normal_rule((np.concatenate([bends, jump], axis=-1) - centre) / scale)

    margin = centre + spread * x
    push = np.sign(margin - turn)
    r = weight * (expit(margin + reach * push) - t)
    slope = w * clouds.std**2 / scale  # E[z | x] = mean + slope·x
    r_z = clouds.mean * r.sum(-1, keepdims=True) + slope * (r * x).sum(-1, keepdims=True)
    return Expected((weight * push).sum(-1), (r * push).sum(-1), r_z)


def accuracy(clouds: Clouds, w: Array, lam: float) -> Array:
    """P(sign(w·z̄) = +1) under the worst ℓ∞ attack, for clouds whose label is +1.

    A margin of exactly 0 is a coin toss.
    """
    centre, spread, l1 = _margin(clouds, w)
    worst = centre - lam * l1
    smooth = ndtr(worst / np.where(spread > 0, spread, 1.0))
    return np.where(spread > 0, smooth, np.heaviside(worst, 0.5)) @ clouds.share


def _margin(clouds: Clouds, w: Array) -> tuple[Array, Array, Array]:
    """The mean and standard deviation of w·z in each cloud, and ‖w‖₁."""
    centre = (w * clouds.mean) @ clouds.count
    spread = np.sqrt((w * clouds.std) ** 2 @ clouds.count)
    return centre, spread, np.asarray(np.abs(w) @ clouds.count)


def _normal_rule(cuts: Array) -> tuple[Array, Array]:
    """Points x and weights with Σ weight·f(x) = E[f(N(0, 1))], if f is smooth between the cuts."""
    bell = np.broadcast_to(_BELL_CUTS, (*cuts.shape[:-1], len(_BELL_CUTS)))
    edges = np.concatenate([bell, cuts], axis=-1).clip(_BELL_CUTS[0], _BELL_CUTS[-1])
    edges.sort(axis=-1)
    half = (edges[..., 1:, None] - edges[..., :-1, None]) / 2
    x = edges[..., :-1, None] + half * (1 + _NODES)
    weight = half * _NODE_WEIGHTS * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
    return x.reshape(*cuts.shape[:-1], -1), weight.reshape(*cuts.shape[:-1], -1)
