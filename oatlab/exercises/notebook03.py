"""Theorems 4 and 5: the OOD gradient, the choice of label, and OAT-S for a linear model."""

import numpy as np
from scipy.special import expit

from oatlab.exercises import Exercise
from oatlab.exercises.notebook02 import SAMPLING_ERROR
from oatlab.theory import StandardModel
from oatlab.theory.gaussian import Array

MODELS = [StandardModel(), StandardModel(sigma1=1), StandardModel(w2=0, t=0.9, p_plus=0.8)]


def _gradients(model: StandardModel) -> tuple[float, float]:
    exact = model.exact()
    return exact.grad_desirable, exact.grad_undesirable


gradients = Exercise(
    reference=_gradients,
    outputs=lambda answer: [answer(model) for model in MODELS],
    hint="∂L/∂w is (σ(w·z) − t)·z. Average it over the samples, which is axis 0.",
    mistakes={
        "Take t from the model: it is not always ½.": lambda it: _gradients(it.replace(t=0.5)),
        "The sign is reversed: it is σ − t.": lambda model: [-it for it in _gradients(model)],
    },
    tolerance=SAMPLING_ERROR,
)

pull = Exercise(
    reference=lambda t, p_plus, kappa: (0.5 - t) * kappa * (2 * p_plus - 1),
    outputs=lambda answer: [answer(0.9, 0.8, 2), answer(0.5, 0.9, 1), answer(0.2, 0.6, 0.5)],
    hint="It is (½ − t)·E[z2], and E[z2] is κ·E[q].",
    mistakes={
        "The sign is reversed: it is σ − t, and σ averages ½.": (
            lambda t, p_plus, kappa: (t - 0.5) * kappa * (2 * p_plus - 1)
        ),
        "q is −1 the rest of the time, and not 0.": (
            lambda t, p_plus, kappa: (0.5 - t) * kappa * p_plus
        ),
    },
)


def _data() -> tuple[Array, Array, Array]:
    """Weights, target features and labels, in the order of the function's arguments."""
    rng = np.random.default_rng(0)
    return np.array([0.5, 1.0]), rng.normal(size=(6, 2)), np.array([1, -1, 1, 1, -1, -1])


def _mean_gradient(w: Array, z: Array, t: Array | float) -> Array:
    return (expit(z @ w) - t) @ z / len(z)


oat_gradient = Exercise(
    reference=lambda w, z, y, z_ood, alpha: (
        _mean_gradient(w, z, (y + 1) / 2) + alpha * _mean_gradient(w, z_ood, 0.5)
    ),
    outputs=lambda answer: [answer(*_data(), _data()[1][:4] + 1, alpha) for alpha in (0, 0.3)],
    hint="Average (σ(w·z) − t)·z over each set by itself, and add α times the OOD mean.",
    mistakes={
        "t is a probability: 1 where y = +1, and 0 where y = −1.": lambda w, z, y, z_ood, alpha: (
            _mean_gradient(w, z, y) + alpha * _mean_gradient(w, z_ood, 0.5)
        ),
        "Multiply the OOD part by α.": lambda w, z, y, z_ood, alpha: (
            _mean_gradient(w, z, (y + 1) / 2) + _mean_gradient(w, z_ood, 0.5)
        ),
        "The OOD label is ½, and not 0.": lambda w, z, y, z_ood, alpha: (
            _mean_gradient(w, z, (y + 1) / 2) + alpha * _mean_gradient(w, z_ood, 0)
        ),
    },
)
