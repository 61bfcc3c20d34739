"""Tsipras' model: the attack on a linear classifier, its accuracy, and its loss."""

import numpy as np
from scipy.special import ndtr

from oatlab.exercises import Exercise
from oatlab.theory.gaussian import Array


def _data() -> tuple[Array, Array, Array]:
    """Samples x, their labels y, and weights w of both signs."""
    x = np.random.default_rng(0).normal(size=(5, 4))
    return x, np.array([1, -1, -1, 1, 1]), np.array([0.5, -1, 0, 1.5])


def _loss(x: Array, y: Array, w: Array, lam: float, *, mistake: str = "") -> float:
    size = {"no attack": 0, "helps": -np.abs(w).sum(), "signed": w.sum(), "L2": np.linalg.norm(w)}
    losses = np.logaddexp(0, -(y * (x @ w) - lam * size.get(mistake, np.abs(w).sum())))
    return losses.sum() if mistake == "sum" else losses.mean()


attack = Exercise(
    reference=lambda x, y, w, lam: x - lam * np.outer(y, np.sign(w)),
    cases=lambda answer: [answer(*_data(), lam) for lam in (0.1, 0.4)],
    hint="Feature k of sample i moves by −λ·y[i]·sign(w[k]).",
    mistakes={
        "That helps the classifier. Move against the label.": (
            lambda x, y, w, lam: x + lam * np.outer(y, np.sign(w))
        ),
        "Each feature may move by λ, whatever its weight: use the weight's sign.": (
            lambda x, y, w, lam: x - lam * np.outer(y, w)
        ),
        "That is right only where a weight is positive.": lambda x, y, w, lam: x - lam * y[:, None],
        "The direction depends on the label y.": lambda x, y, w, lam: x - lam * np.sign(w),
    },
)

robust_accuracy = Exercise(
    reference=lambda eta, lam, d: ndtr((eta - lam) * np.sqrt(d)),
    cases=lambda answer: [answer(0.2, 0.3, 100), answer(0.2, 0, 25), answer(0.5, 0.1, 4)],
    hint="Divide the attacked average's mean by its standard deviation, and apply norm.cdf.",
    mistakes={
        "1/d is the variance. The standard deviation is its root.": (
            lambda eta, lam, d: ndtr((eta - lam) * d)
        ),
        "That is the accuracy with no attack.": lambda eta, lam, d: ndtr(eta * np.sqrt(d)),
        "That is the error rate.": lambda eta, lam, d: ndtr((lam - eta) * np.sqrt(d)),
    },
)

adversarial_loss = Exercise(
    reference=_loss,
    cases=lambda answer: [answer(*_data(), lam) for lam in (0.4, 0)],
    hint="The attacked margin is y·(w·x) − λ·‖w‖₁. Average log(1 + exp(−margin)).",
    mistakes={
        "That is the loss with no attack.": "no attack",
        "The attack lowers the margin.": "helps",
        "‖w‖₁ is the sum of the weights' absolute values.": "signed",
        "`np.linalg.norm` gives ‖w‖₂ unless you pass `ord=1`.": "L2",
        "Take the mean over the samples, not the sum.": "sum",
    },
)
