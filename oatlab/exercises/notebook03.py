"""Theorems 4 and 5: the OOD gradient."""

from oatlab.exercises import Exercise
from oatlab.exercises.notebook02 import SAMPLING_ERROR
from oatlab.theory import StandardModel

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
