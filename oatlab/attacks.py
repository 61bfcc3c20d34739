"""Projected gradient descent in the L∞ ball (Madry et al., 2017): the inner maximum of Eq. 2."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oatlab.messages import UserError, warn
from oatlab.tuning import Network, attack_view

__all__ = ["Attack", "cross_entropy", "cw_margin", "pgd"]

# From logits and labels to one loss an image, which the attack maximises.
Loss = Callable[[Tensor, Tensor], Tensor]


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """−Σ_c t_c log p_c for each image. Labels are class indices or probability rows t."""
    return F.cross_entropy(logits, labels, reduction="none")


def cw_margin(logits: Tensor, labels: Tensor) -> Tensor:
    """Carlini and Wagner's loss as Madry et al. use it: −relu(z_y − max_{c≠y} z_c + 50)."""
    if labels.ndim == 2:  # y is the likeliest class of the row; the model breaks ties.
        labels = logits.masked_fill(labels < labels.amax(1, keepdim=True), -math.inf).argmax(1)
    true = logits.gather(1, labels[:, None]).squeeze(1)
    best_other = logits.scatter(1, labels[:, None], -math.inf).amax(1)
    return -(true - best_other + 50).relu()


LOSSES: dict[str, Loss] = {"ce": cross_entropy, "cw": cw_margin}


def pgd(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    *,
    eps: float,
    steps: int,
    step_size: float,
    loss: str | Loss = "ce",
    random_start: bool = True,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Return images within `eps` of `images`, and in [0, 1], on which `loss` is high.

    The model is attacked in eval mode and comes back as it was. `loss` is "ce", "cw", or a
    function of logits and labels. Pass a `generator` to fix the random start.
    """
    _check_inputs(images, labels)
    attack = Attack(eps=eps, steps=steps, step_size=step_size)
    home, device = images.device, next(model.parameters(), images).device
    images, labels = images.to(device), labels.to(device)
    start = attack.draw_start(images, generator) if random_start else torch.zeros_like(images)
    labels = labels.long() if labels.ndim == 1 else labels
    adversarial = attack(model, images, labels, start=start, loss=loss)
    if eps and steps and step_size and torch.equal(adversarial, (images + start).clamp(0, 1)):
        warn(
            "The attack did not move: the model's gradient is zero on these images. That hides "
            "adversarial examples from PGD; it does not show that there are none."
        )
    return adversarial.contiguous().to(home)


@dataclass(frozen=True)
class Attack:
    """PGD's settings. A training objective receives one, and calls it on its batch."""

    eps: float
    steps: int
    step_size: float
    start: str = "uniform"  # or TRADES' "gaussian", or "nfgsm"
    batch_statistics: bool = False  # BatchNorm uses the batch's statistics, not its running ones

    def __post_init__(self) -> None:
        check_pixel_distance("eps", self.eps)
        check_pixel_distance("step_size", self.step_size)
        check_count("steps", self.steps, least=0)

    def __call__(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor | None,
        *,
        start: Tensor | None = None,
        loss: str | Loss = "ce",
    ) -> Tensor:
        """Attack from `images + start`. With no labels, move away from the model's prediction."""
        if not callable(loss) and loss not in LOSSES:
            raise UserError(f'There is no loss {loss!r}. Use "ce", "cw" or a function.')
        loss_of = loss if callable(loss) else LOSSES[loss]
        images = images.detach()
        low, high = self.bounds(images)
        x = (images + (self.draw_start(images) if start is None else start)).clamp_(low, high)
        with attack_view(model, self.batch_statistics) as network:
            if labels is None:
                with torch.no_grad():
                    labels = network(images).softmax(1)
            for _ in range(self.steps):
                _, gradient = input_gradient(network, x, labels, loss_of)
                x = self.step(x, gradient, low, high)
        return x

    def step(self, x: Tensor, gradient: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """x ← Π(x + step_size · sign ∇L), where Π clips each pixel to its bounds."""
        return x.add(gradient.sign(), alpha=self.step_size).clamp_(low, high)

    def bounds(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The least and the greatest value that each pixel may take."""
        # N-FGSM (de Jorge et al., 2022) keeps to [0, 1] but does not project onto the ball.
        reach = 1.0 if self.start == "nfgsm" else self.eps
        return (images - reach).clamp_(min=0), (images + reach).clamp_(max=1)

    def draw_start(self, images: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A random first perturbation for each image."""
        device = generator.device if generator else images.device
        # Drawn channels-last whatever the images' layout, so that one seed gives one start.
        noise = torch.empty(images.movedim(1, -1).shape, dtype=images.dtype, device=device)
        if self.start == "gaussian":
            noise.normal_(0, 0.001, generator=generator)
        else:
            radius = 2 * self.eps if self.start == "nfgsm" else self.eps
            noise.uniform_(-radius, radius, generator=generator)
        return noise.movedim(-1, 1).to(images.device)


def input_gradient(
    network: Network, x: Tensor, labels: Tensor, loss: Loss
) -> tuple[Tensor, Tensor]:
    """The logits at x, and a positive multiple of ∇_x L. No gradient reaches the weights."""
    if torch.is_inference_mode_enabled():
        raise UserError("An attack needs gradients. Call it outside torch.inference_mode().")
    x = x.detach().requires_grad_()
    with torch.enable_grad():
        logits = network(x)
        total = loss(logits, labels).sum()
        if logits.dtype == torch.float16:  # where a small gradient would underflow to 0
            total = 512 * total
    # A model that cuts its graph has no gradient to follow; the callers warn about it.
    gradient = torch.autograd.grad(total, x, allow_unused=True)[0] if total.requires_grad else None
    return logits.detach(), torch.zeros_like(x) if gradient is None else gradient


def default_step_size(eps: float, steps: int) -> float:
    """ε/4 (2/255 at 8/255), or more where so few steps could not cross the ball."""
    return eps * min(1.0, max(0.25, 2.5 / max(steps, 1)))


def check_pixel_distance(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise UserError(
            f"{name} is a distance between pixel values in [0, 1], so it must lie in [0, 1], not "
            f"{value}. For 8 grey levels write {name}=8/255."
        )


def check_count(name: str, value: int, least: int = 1) -> None:
    if not hasattr(value, "__index__") or value < least:
        raise UserError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def _check_inputs(images: Tensor, labels: Tensor) -> None:
    if not isinstance(images, Tensor) or not isinstance(labels, Tensor):
        raise UserError("images and labels must be tensors. Convert them with torch.as_tensor.")
    if (
        images.ndim < 2
        or len(images) == 0
        or labels.ndim not in (1, 2)
        or len(labels) != len(images)
    ):
        raise UserError(
            f"Got labels of shape {tuple(labels.shape)} for images of shape {tuple(images.shape)}. "
            "Pass a batch of images, with a class index or a probability row for each."
        )
    low, high = images.min().item(), images.max().item()
    if not images.is_floating_point() or not 0 <= low <= high <= 1:
        raise UserError(
            f"The attack needs float images in [0, 1], but these are {images.dtype} from {low:.3g} "
            f"to {high:.3g}. Divide 0–255 values by 255, and normalise inside the model."
        )
