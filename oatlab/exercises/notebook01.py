"""Tsipras' model: the attack on a linear classifier, its accuracy, and its loss."""

import numpy as np
from scipy.special import ndtr

from oatlab.exercises import Exercise
from oatlab.theory.gaussian import Array


def _data() -> tuple[Array, Array, Array]:
    """Samples x, their labels y, and weights w of both signs."""
    x = np.random.default_rng(0).normal(size=(5, 4))
    return x, np.array([1, -1, -1, 1, 1]), np.array([0.5, -1, 0, 1.5])


def _loss(margins: Array) -> float:
    return np.logaddexp(0, -margins).mean()


attack = Exercise(
    reference=lambda x, y, w, lam: x - lam * np.outer(y, np.sign(w)),
    outputs=lambda answer: [answer(*_data(), lam) for lam in (0.1, 0.4)],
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
    outputs=lambda answer: [answer(0.2, 0, 25), answer(0.2, 0.3, 100), answer(0.5, 0.1, 4)],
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
    reference=lambda x, y, w, lam: _loss(y * (x @ w) - lam * np.abs(w).sum()),
    outputs=lambda answer: [answer(*_data(), lam) for lam in (0, 0.4)],
    hint="The attacked margin is y·(w·x) − λ·‖w‖₁. Average log(1 + exp(−margin)).",
    mistakes={
        "That is the loss with no attack.": lambda x, y, w, lam: _loss(y * (x @ w)),
        "The attack lowers the margin.": (
            lambda x, y, w, lam: _loss(y * (x @ w) + lam * np.abs(w).sum())
        ),
        "‖w‖₁ is the sum of the weights' absolute values.": (
            lambda x, y, w, lam: _loss(y * (x @ w) - lam * w.sum())
        ),
    },
)
