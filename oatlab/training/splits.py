"""Which target images a run trains on, and which it validates on."""

import torch
from torch import Tensor

from oatlab import seeds
from oatlab.data import Dataset, ImageSet
from oatlab.messages import UserError, announce
from oatlab.training.config import Config


def split(config: Config, target: Dataset) -> tuple[ImageSet, ImageSet | None]:
    """The training subset, and validation images from the rest of the training set."""
    pool, count = target.train, len(target.train)
    wanted = config.train_size or count
    if wanted > count:
        if wanted != Config.train_size:
            raise UserError(
                f"train_size is {wanted:,}, but there are only {count:,} training images. "
                "Lower it, or set it to none to use them all."
            )
        announce(f"There are only {count:,} training images, so train_size is {count:,}.")
        wanted = count

    val_size = 0 if config.selection == "paper" else config.val_size
    # A small set gives up a tenth of its images at most.
    val_size = min(val_size, max(count - wanted, count // 10))
    if wanted + val_size > count:
        wanted = count - val_size
        announce(f"Holding out {val_size:,} images for validation, and training on {wanted:,}.")

    order = _order(config, target)
    train = pool[order[:wanted]]
    if config.random_labels:
        draws = seeds.generator(config.seed, "labels")
        train = ImageSet(
            train.images, torch.randint(len(target.classes), (wanted,), generator=draws)
        )
    if config.selection == "paper":
        return train, target.test
    return train, pool[order[count - val_size :]] if val_size else None


def unused(config: Config, target: Dataset) -> ImageSet:
    """The training images that the run neither trains nor validates on."""
    order = _order(config, target)
    return target.train[order[config.train_size or len(order) : len(order) - config.val_size]]


def spare(config: Config, target: Dataset) -> ImageSet:
    """The unused images, with no labels."""
    images = unused(config, target).images
    if len(images) == 0:
        raise UserError(
            f"{target.name} has no images to spare as unlabelled ones. Lower train_size."
        )
    return ImageSet(images[: config.unlabelled_size])


def _order(config: Config, target: Dataset) -> Tensor:
    """A run trains on the first images in this order, and validates on the last."""
    assert target.train.labels is not None
    return balanced_order(target.train.labels, seeds.generator(config.seed, "subset"))


def balanced_order(labels: Tensor, generator: torch.Generator) -> Tensor:
    """A shuffle in which any first or last part holds the classes in their overall proportions."""
    shuffled = torch.randperm(len(labels), generator=generator)
    place = torch.empty(len(labels), dtype=torch.float64)
    for label in labels.unique():
        members = labels[shuffled] == label
        size = int(members.sum())
        place[members] = (torch.arange(size, dtype=torch.float64) + 0.5) / size
    return shuffled[place.argsort(stable=True)]
