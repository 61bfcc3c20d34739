"""`evaluate`: the accuracy of a model on clean and on attacked images."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from oatlab import seeds, tuning
from oatlab.attacks import check_pixel_distance
from oatlab.data import ImageSet
from oatlab.evaluation import autoattack, checks
from oatlab.evaluation.batches import batches, predict
from oatlab.evaluation.report import Report
from oatlab.evaluation.threats import Threat, is_correct, parse, withstands
from oatlab.messages import UserError, memory_advice, warn


def evaluate(
    model: nn.Module,
    images: ImageSet,
    attacks: Sequence[str] = ("pgd20", "cw20"),
    eps: float = 8 / 255,
    *,
    size: int | None = None,
    step_size: float | None = None,
    restarts: int = 1,
    worst_only: bool = False,
    seed: int = 0,
    batch_size: int | None = None,
) -> Report:
    """Attack `model` on labelled `images`, or on a fixed random `size` of them.

    `attacks` names "fgsm", "pgdT", "cwT", "aa" (AutoAttack), "pg-trades", "pg-madry" or "pg-rst".
    An image withstands an attack if it is classified correctly when clean and at every iterate.
    `worst_only` is quicker: each attack skips the images that an earlier one broke, and so has
    no figure of its own.
    """
    plan = plan_attacks(attacks, eps, step_size, restarts)
    if not isinstance(model, nn.Module):
        raise UserError(f"evaluate takes a network, not a {type(model).__name__}: pass run.model.")
    if not isinstance(images, ImageSet) or images.labels is None or len(images) == 0:
        raise UserError("evaluate needs an ImageSet with images and labels, such as target.test.")
    _check_count("batch_size", batch_size)
    images = sample(images, size)
    advice = memory_advice("Test with a small batch_size (--batch-size), such as 16.")
    with advice, seeds.seeded(seed, "evaluation", device=tuning.placement(model)[0]):
        correct = measure(
            model, images, plan, eps=eps, seed=seed, worst_only=worst_only, batch_size=batch_size
        )
        doubts = checks.doubts(model, images, correct) if plan and eps else []
    for doubt in doubts:
        warn(doubt)
    return Report(correct, tuple(doubts))


def plan_attacks(
    attacks: Sequence[str], eps: float, step_size: float | None = None, restarts: int = 1
) -> dict[str, Threat | None]:
    """Check the settings before any work is done. AutoAttack, a library's, has no `Threat`."""
    check_pixel_distance("eps", eps)
    _check_count("restarts", restarts)
    listed = attacks.split(",") if isinstance(attacks, str) else attacks
    names = [str(name).strip().lower() for name in listed]
    if "aa" in names:
        autoattack.library()
    return {
        name: None if name == "aa" else parse(name, eps, step_size, restarts)
        for name in names
        if name not in ("", "clean")
    }


def sample(images: ImageSet, size: int | None) -> ImageSet:
    """A fixed random subset. The first `size` would not do: folders are stored class by class."""
    _check_count("size", size)
    if size is None or size >= len(images):
        return images
    return images[torch.randperm(len(images), generator=seeds.generator("sample"))[:size]]


def measure(
    model: nn.Module,
    images: ImageSet,
    plan: dict[str, Threat | None],
    *,
    eps: float,
    seed: int,
    worst_only: bool,
    batch_size: int | None,
    between: Callable[[], object] = lambda: None,
) -> dict[str, Tensor]:
    """For each attack, which images withstand it."""
    assert images.labels is not None
    labels = images.labels
    logits = predict(model, images)
    if logits.ndim != 2 or int(labels.max()) >= logits.shape[1]:
        raise UserError(
            f"The model gives outputs of shape {tuple(logits.shape[1:])} an image, but the labels "
            f"go up to {int(labels.max())}. Test it on the data set that it was trained for."
        )
    clean = worst = is_correct(logits, labels)
    correct = {"clean": clean}
    for name, threat in plan.items():
        standing = (worst if worst_only else clean).clone()
        if threat is None:
            standing = autoattack.withstands(
                model, images, standing, logits.shape[1], eps, seed, batch_size
            )
        else:
            with tuning.attack_view(model) as network:
                for rows, x in batches(model, images, batch_size):
                    generator = seeds.generator(seed, name, rows.start, device=x.device)
                    y, flags = labels[rows].to(x.device), standing[rows].to(x.device)
                    standing[rows] = withstands(network, x, y, threat, flags, generator, between)
        worst = worst & standing
        if not worst_only:
            correct[name] = standing
    return {**correct, "worst": worst}


def _check_count(name: str, value: int | None) -> None:
    if value is not None and (not hasattr(value, "__index__") or value < 1):
        raise UserError(f"{name} must be a whole number, 1 or more, not {value!r}.")
