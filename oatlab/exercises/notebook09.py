"""A pretrained network: an L2 ball, two learning rates, and confidence."""

import torch
from torch import Tensor, nn

from oatlab.exercises.gpu import on_gpu
from oatlab.exercises.tensors import TensorExercise, uniform


def _noise(*shape: int) -> Tensor:
    return on_gpu(4 * uniform(*shape) - 2)


def _project(delta: Tensor, eps: float) -> Tensor:
    return delta * (eps / delta.norm()).clamp(max=1)


project = TensorExercise(
    reference=_project,
    cases=lambda answer: [answer(_noise(1, 3, 4, 4), eps) for eps in (0.5, 3.0, 20.0)],
    hint="If the length, delta.norm(), is above eps, multiply by eps over the length.",
    mistakes={
        "Clipping each pixel is the projection for L∞.": lambda delta, eps: delta.clamp(-eps, eps),
        "A perturbation inside the ball stays as it is.": lambda it, eps: it * eps / it.norm(),
    },
)


def _two_rates(parameters: list[nn.Parameter], *, mistake: str = "") -> torch.optim.Optimizer:
    cut = -1 if mistake == "bias only" else -2
    rates = (1e-2, 1e-3) if mistake == "swapped" else (1e-3, 1e-2)
    body, head = parameters[:cut], parameters[cut:]
    kind = torch.optim.SGD if mistake == "SGD" else torch.optim.AdamW
    return kind([{"params": body, "lr": rates[0]}, {"params": head, "lr": rates[1]}])


def _rates(optimiser: torch.optim.Optimizer) -> list[float]:
    """Whether it is AdamW, and each parameter's rate, or 0. Their sizes tell them apart."""
    rates = {len(it): group["lr"] for group in optimiser.param_groups for it in group["params"]}
    return [isinstance(optimiser, torch.optim.AdamW), *(rates.get(size, 0) for size in range(5))]


two_rates = TensorExercise(
    reference=_two_rates,
    cases=lambda answer: answer([nn.Parameter(torch.zeros(size)) for size in range(5)]),
    hint="Make two groups: all but the last two parameters at 0.001, and those two at 0.01.",
    mistakes={
        "The head has two parameters: a weight and a bias.": "bias only",
        "The new head gets the higher rate.": "swapped",
        "The rates are right. Use torch.optim.AdamW.": "SGD",
    },
    read=_rates,
)

confidence = TensorExercise(
    reference=lambda logits: logits.softmax(1).amax(1),
    cases=lambda answer: [answer(_noise(count, 4)) for count in (4, 7)],
    hint="Take the softmax over the classes, then each row's largest value.",
    mistakes={
        "Turn the logits into probabilities first.": lambda logits: logits.amax(1),
        "The classes are dimension 1.": lambda logits: logits.softmax(0).amax(1),
        "Return the largest probability, not its class.": lambda logits: logits.argmax(1),
    },
)
