"""OAT on images: the loss, the training loop, FGSM and PGD.

Each reference takes a `mistake`, which makes it one of the usual wrong answers.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oatlab.exercises import Exercise, Function


def _oat_loss(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    ood_images: Tensor,
    alpha: float,
    attack: Function | None = None,
    *,
    mistake: str = "",
) -> Tensor:
    n, x = len(images), torch.cat([images, ood_images])
    uniform = labels.new_full((len(ood_images), labels.shape[1]), 1 / labels.shape[1])
    t = torch.cat([labels, uniform.sign() if mistake == "ones" else uniform])
    if attack is not None and mistake != "no attack":
        x = attack(model, x, t)
    logits = torch.cat([model(x[:n]), model(x[n:])]) if mistake == "two passes" else model(x)
    losses = F.cross_entropy(logits, t, reduction="none")
    total = losses[:n].mean() + (1 if mistake == "no alpha" else alpha) * losses[n:].mean()
    return total if mistake == "no halves" else total / 2


def _train(
    model: nn.Module,
    batches: Iterable[tuple[Tensor, Tensor, Tensor]],
    alpha: float,
    attack: Function | None = None,
    *,
    mistake: str = "",
) -> nn.Module:
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    model.train(mistake != "eval mode")
    for batch in batches:
        loss = _oat_loss(model, *batch, alpha, None if mistake == "no attack" else attack)
        if mistake != "no zero_grad":
            optimiser.zero_grad()
        loss.backward()
        if mistake != "no step":
            optimiser.step()
    return model if mistake == "left training" else model.eval()


def _fgsm(
    model: nn.Module, images: Tensor, labels: Tensor, eps: float, *, mistake: str = ""
) -> Tensor:
    x = images.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(F.cross_entropy(model(x), labels), x)
    step = eps * (gradient if mistake == "no sign" else gradient.sign())
    x = x.detach() + (-step if mistake == "downhill" else step)
    return x if mistake == "no clamp" else x.clamp(0, 1)


def _pgd(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    eps: float,
    steps: int,
    step_size: float,
    *,
    mistake: str = "",
) -> Tensor:
    x = images
    for _ in range(steps):
        start = images if mistake == "restarts" else x
        x = _fgsm(model, start, labels, eps if mistake == "steps of eps" else step_size)
        if mistake != "no projection":
            x = x.clamp(images - eps, images + eps)
    return x


def _case() -> tuple[nn.Module, Tensor, Tensor, Tensor]:
    """A small network with BatchNorm; target images, their label rows, and fewer OOD images."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        layers = nn.Flatten(), nn.Linear(12, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3)
        images, ood_images = torch.rand(6, 3, 2, 2), torch.rand(4, 3, 2, 2) / 2
    return nn.Sequential(*layers).eval(), images, torch.eye(3).repeat(2, 1), ood_images


def _try_loss(answer: Function) -> list[Any]:
    found = []
    for alpha, attack in (0.3, None), (2.0, partial(_fgsm, eps=0.1)):
        model, *batch = _case()
        found.append(loss := answer(model.train(), *batch, alpha, attack))
        found.append(getattr(loss, "requires_grad", False))
    return found


def _try_train(answer: Function) -> list[Any]:
    model, images, labels, ood_images = _case()
    batches = ((images**power, labels, ood_images) for power in (1, 2, 3))
    if answer(model, batches, 0.3, partial(_fgsm, eps=0.1)) is not model:
        return [None]
    return [*model.parameters(), model.training]


oat_loss = Exercise(
    reference=_oat_loss,
    outputs=_try_loss,
    hint="Take each half's mean loss by itself, as their sizes differ, and return a tensor.",
    mistakes={
        "Join the two halves, and call the model once: it has BatchNorm.": "two passes",
        "The weights are ½ and α/2.": "no halves",
        "Multiply the OOD half's loss by α.": "no alpha",
        "A row of the uniform label must add up to 1.": "ones",
        "If there is an attack, pass the whole batch through it first.": "no attack",
    },
)

train = Exercise(
    reference=_train,
    outputs=_try_train,
    hint="For each batch: the loss, zero_grad, backward, step. Use lr=0.05 and momentum=0.9.",
    mistakes={
        "Gradients add up. Clear them before each backward().": "no zero_grad",
        "The weights did not move. Call backward(), and then step().": "no step",
        "Call model.train() first, or BatchNorm learns no statistics.": "eval mode",
        "Pass the attack on to oat_loss.": "no attack",
        "Return the model in eval mode, ready to be tested.": "left training",
    },
    tolerance=1e-4,
)

fgsm = Exercise(
    reference=_fgsm,
    outputs=lambda answer: [answer(*_case()[:3], eps) for eps in (0.03, 0.2)],
    hint="Add ε times the sign of the loss's gradient with respect to the images, and clamp.",
    mistakes={
        "That lowers the loss. An attack climbs it.": "downhill",
        "Take the gradient's sign, so that every pixel moves by ε.": "no sign",
        "Pixels must stay in [0, 1].": "no clamp",
    },
)

pgd = Exercise(
    reference=_pgd,
    outputs=lambda answer: [answer(*_case()[:3], 0.3, steps, 0.11) for steps in (2, 6)],
    hint="Start at the images. After each FGSM step, clamp to images − ε and images + ε.",
    mistakes={
        "A pixel has moved more than ε from the original image.": "no projection",
        "Each step must go on from the last one's result.": "restarts",
        "A step has the length step_size. ε only bounds the total.": "steps of eps",
    },
)
