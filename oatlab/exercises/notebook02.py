"""Theorems 1-3: the attack on OOD data, and a student's simulations against the exact values."""

import numpy as np
from scipy.special import expit

from oatlab.exercises import Exercise
from oatlab.theory import AdversarialModel
from oatlab.theory.gaussian import Array

# About six standard errors of the noisiest case at 20,000 samples: luck does not fail an answer.
SAMPLING_ERROR = 0.03
MODELS = [
    AdversarialModel(eta=5, lam=1),
    AdversarialModel(eta=0.1, lam=0.5),
    AdversarialModel(eta=1, lam=0.5, w1=1, v=1),
]


def _gradients(model: AdversarialModel) -> tuple[float, float]:
    exact = model.exact()
    return exact.grad_robust, exact.grad_nonrobust


def _data() -> tuple[Array, Array]:
    return np.random.default_rng(0).normal(size=(8, 4)), np.array([0, 0.5, -1, 0.25])


def _input_gradient(z: Array, w: Array, t: float) -> Array:
    return np.outer(expit(z @ w) - t, w)


attack = Exercise(
    reference=lambda z, w, t, lam: z + lam * np.sign(_input_gradient(z, w, t)),
    outputs=lambda answer: [answer(*_data(), t, 0.3) for t in (0.5, 1.0)],
    hint="∇z L has a row a sample: (σ(w·z) − t) times w. Add λ times its sign to z.",
    mistakes={
        "The attack climbs the loss: add the step.": (
            lambda z, w, t, lam: z - lam * np.sign(_input_gradient(z, w, t))
        ),
        "Take the gradient's sign.": lambda z, w, t, lam: z + lam * _input_gradient(z, w, t),
        "Use t: it is not always ½.": (
            lambda z, w, t, lam: z + lam * np.sign(_input_gradient(z, w, 0.5))
        ),
    },
)

shift = Exercise(
    reference=lambda model: model.exact().shift,
    outputs=lambda answer: [answer(model) for model in MODELS],
    hint="Attack z, and average q·(z̄k − zk) over the samples and over every column but the first.",
    mistakes={
        "The sign is reversed: the attack climbs the loss.": lambda model: -model.exact().shift,
        "That is the paper's approximation. Simulate the model itself.": lambda model: model.lam,
        "The two values of q cancel unless you multiply by q.": lambda model: 0.0,
    },
    tolerance=SAMPLING_ERROR,
)

gradients = Exercise(
    reference=_gradients,
    outputs=lambda answer: [answer(model) for model in MODELS],
    hint="∂L/∂w is (σ(w·z̄) − t)·z̄, with the attacked features z̄ in both places.",
    mistakes={
        "That is the gradient with no attack.": lambda model: _gradients(model.replace(lam=0)),
        "The sign is reversed: it is σ − t.": lambda model: [-it for it in _gradients(model)],
        "The robust weight's gradient comes first.": lambda model: _gradients(model)[::-1],
    },
    tolerance=SAMPLING_ERROR,
)
