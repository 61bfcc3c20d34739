"""What each method minimises.

An objective gives one loss an image. `weigh` averages them into Eq. 9 or Eq. 23, so a method
becomes OAT when its batch holds OOD images with the uniform label, and in no other way.
The step that calls them is in training/algorithm.py.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from oatlab.attacks import Attack, cross_entropy
from oatlab.messages import UserError

__all__ = ["Batch", "adversarial", "cutmix", "mixup", "oat_mixup", "standard", "trades", "weigh"]


@dataclass(frozen=True)
class Batch:
    """One step's images, in one tensor: target, then OOD, then pseudo-labelled."""

    images: Tensor  # n×C×H×W, in [0, 1]
    labels: Tensor  # n×K probability rows; 1/K throughout on an OOD row
    start: Tensor | None  # the attack's random first perturbation
    sizes: tuple[int, int, int]  # how many rows each source has
    weights: tuple[float, float, float]  # of each source's mean loss: (½, α/2, 0) in Algorithm 1
    alpha: float  # `weights` already hold it
    ood_weight: float | None = None  # the OOD weight at α = 1, if it is not the target's

    def __post_init__(self) -> None:
        without_alpha = self.ood_weight
        if without_alpha is None and not self.sizes[2]:
            without_alpha = self.weights[0]
        if without_alpha and self.sizes[1] and self.alpha != 1 and self.weights[1] == without_alpha:
            raise UserError(
                f"alpha is {self.alpha:g}, but the weights {self.weights} are those of α = 1. The "
                f"loss follows the weights, so make the OOD one {self.alpha * without_alpha:g}."
            )

    def split(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Cut a tensor with a row an image into its target, OOD and pseudo-labelled parts."""
        return rows.split(list(self.sizes))


Objective = Callable[[nn.Module, Batch, Attack], Tensor]


def weigh(losses: Tensor, batch: Batch) -> Tensor:
    """½·L_target + α/2·L_OOD (Algorithm 1), or α_in·L_target + α_o·L_OOD + α_UID·L_UID (Eq. 23)."""
    count = len(batch.images)
    if not isinstance(losses, Tensor) or losses.shape not in ((count,), ()):
        got = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else repr(losses)
        raise UserError(
            f"An objective must return a tensor of one loss an image, shape ({count},), "
            f"or the whole loss as a single number. This one returned {got}."
        )
    if losses.ndim == 0:
        return losses
    parts = zip(batch.weights, batch.split(losses), strict=True)
    return torch.stack([weight * part.mean() for weight, part in parts if len(part)]).sum()


def standard(model: nn.Module, batch: Batch, attack: Attack) -> Tensor:
    """L(x, y): standard training and OAT-S (Eq. 9), as an objective to build your own on."""
    return cross_entropy(model(batch.images), batch.labels)


def adversarial(model: nn.Module, batch: Batch, attack: Attack) -> Tensor:
    """max_δ L(x + δ, y): PGD training and OAT-A (Eq. 9), as an objective to build on."""
    images = attack(model, batch.images, batch.labels, start=batch.start)
    return cross_entropy(model(images), batch.labels)


def trades(model: nn.Module, batch: Batch, attack: Attack, beta: float = 6.0) -> Tensor:
    """L(x, y) + β·max_δ KL(p(x) ‖ p(x + δ)): TRADES (Zhang et al., 2019), and RST."""
    # The KL term is the cross-entropy against the label p(x), less a constant. So the usual
    # attack maximises it, and p(x) is computed once.
    images = attack(model, batch.images, labels=None, start=batch.start)
    clean = model(batch.images).log_softmax(1)
    attacked = model(images).log_softmax(1)
    # In logarithms, so that a probability of 0 gives 0 and not 0·∞.
    kl = (clean.exp() * (clean - attacked)).sum(1)
    return cross_entropy(clean, batch.labels) + beta * kl


# The choices of `Config.method`. For None, `train_step` has the loss written out, and calls no
# function here. A further parameter, such as `beta`, is given the `Config` setting of that name.
METHODS: dict[str, Objective | None] = {"standard": None, "pgd": None, "trades": trades}

# Mixing comes before the objective. Each function takes and returns (images, labels).
Pair = tuple[Tensor, Tensor]


def mixup(own: Pair, partner: Pair, share: float) -> Pair:
    """x̃ = s·x_i + (1 − s)·x_j, and ỹ likewise (Appendix I; Zhang et al., 2017)."""
    return partner[0].lerp(own[0], share), partner[1].lerp(own[1], share)


def oat_mixup(own: Pair, partner: Pair, ood: Pair, share: float) -> Pair:
    """Algorithm 2: Mixup in which the first ⌊nγ⌋ partners are OOD images with the uniform label."""
    count = len(ood[0])
    images = torch.cat([ood[0], partner[0][count:]])
    labels = torch.cat([ood[1], partner[1][count:]])
    return mixup(own, (images, labels), share)


def cutmix(own: Pair, partner: Pair, share: float, centre: tuple[float, float]) -> Pair:
    """Paste a box of area 1 − s from the partner, and mix the labels by area (Yun et al., 2019)."""
    images = own[0].clone()
    half = math.sqrt(1 - share) / 2
    rows, columns = (
        slice(round(side * max(middle - half, 0)), round(side * min(middle + half, 1)))
        for side, middle in zip(images.shape[2:], centre, strict=True)
    )
    images[:, :, rows, columns] = partner[0][:, :, rows, columns]
    # The image's edge may have clipped the box.
    pasted = images[:, :, rows, columns].numel() / images.numel()
    return images, own[1].lerp(partner[1], pasted)
