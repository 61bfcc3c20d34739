"""A pretrained network: an L2 ball, two learning rates, and confidence."""

from typing import Any

import torch
from torch import Tensor, nn

from oatlab.exercises import Exercise, Function


def _noise(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def _project(delta: Tensor, eps: float) -> Tensor:
    return delta * (eps / delta.norm()).clamp(max=1)


project = Exercise(
    reference=_project,
    outputs=lambda answer: [answer(_noise(1, 3, 4, 4), eps) for eps in (0.5, 3.0, 20.0)],
    hint="If the length, delta.norm(), is above eps, multiply by eps over the length.",
    mistakes={
        "Clipping each pixel is the projection for L∞.": lambda delta, eps: delta.clamp(-eps, eps),
        "A perturbation inside the ball stays as it is.": lambda it, eps: it * eps / it.norm(),
    },
)


def _adamw(body: list[nn.Parameter], head: list[nn.Parameter]) -> torch.optim.AdamW:
    return torch.optim.AdamW([{"params": body, "lr": 1e-3}, {"params": head, "lr": 1e-2}])


def _rates(answer: Function) -> list[Any]:
    """The learning rate that each of five parameters gets, or 0."""
    parameters = [nn.Parameter(torch.zeros(1)) for _ in range(5)]
    if not isinstance(optimiser := answer(list(parameters)), torch.optim.Optimizer):
        return [None]
    rates = {weight: group["lr"] for group in optimiser.param_groups for weight in group["params"]}
    return [rates.get(weight, 0) for weight in parameters]


two_rates = Exercise(
    reference=lambda parameters: _adamw(parameters[:-2], parameters[-2:]),
    outputs=_rates,
    hint="Make two groups: all but the last two parameters at 0.001, and those two at 0.01.",
    mistakes={
        "The head has two parameters: a weight and a bias.": lambda it: _adamw(it[:-1], it[-1:]),
        "The new head gets the higher rate.": lambda it: _adamw(it[-2:], it[:-2]),
    },
)

confidence = Exercise(
    reference=lambda logits: logits.softmax(1).amax(1),
    outputs=lambda answer: [answer(3 * _noise(count, 4)) for count in (4, 7)],
    hint="Take the softmax over the classes, then each row's largest value.",
    mistakes={
        "Turn the logits into probabilities first.": lambda logits: logits.amax(1),
        "The classes are dimension 1.": lambda logits: logits.softmax(0).amax(1),
    },
)
