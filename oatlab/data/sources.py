"""Samples from two sources, of which one marks its pictures, as in Lapuschkin et al. (2019)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from oatlab import seeds
from oatlab.data.bias import biased
from oatlab.data.ood import as_ood
from oatlab.data.sets import Dataset, ImageSet, chunks, ranks_in_class
from oatlab.messages import UserError, announce_once

_MAX_OOD_BYTES = 2**29  # the marked images are held in memory

Mark = Callable[[Tensor], Tensor]  # from a batch in [0, 1] to a batch of the same shape


def tag(images: Tensor) -> Tensor:
    """Stamp a white label with dark ticks near the lower left corner: 4×8 pixels of 32×32."""
    height, width = images.shape[2:]
    label = torch.ones(1, 1, 4, 8)
    label[..., 1:3, 1:7:2] = 0.1
    high, wide = max(1, height // 8), max(1, width // 4)
    margin = min(height, width) // 8  # the most that the training crop cuts off
    rows, columns = slice(height - margin - high, height - margin), slice(margin, margin + wide)
    stamped = images.clone()
    stamped[:, :, rows, columns] = F.interpolate(label, (high, wide), mode="nearest-exact")
    return stamped


def cast(images: Tensor) -> Tensor:
    """A warm colour cast: red × 1.1 and blue × 0.8."""
    if images.shape[1] != 3:
        raise UserError('Greyscale images take no colour cast. Use mark="tag", or a function.')
    return (images * images.new_tensor([1.1, 1.0, 0.8]).view(3, 1, 1)).clamp(max=1)


MARKS: dict[str, Mark] = {"tag": tag, "cast": cast}


def two_sources(
    dataset: Dataset,
    classes: Sequence[str],
    ood: Dataset | ImageSet,
    *,
    mark: str | Mark = "tag",
    size: int = 1200,
    seed: int = 0,
) -> tuple[Dataset, ImageSet]:
    """A fair sample of two classes whose second carries `mark` in training, and OOD images.

    A seeded half of each class's test images, and of the OOD images, carry the mark too. Each of
    the three ImageSets says which in `marked`.
    """
    if not callable(mark) and not (isinstance(mark, str) and mark in MARKS):
        raise UserError(
            f"There is no mark {mark!r}. Choose from {', '.join(MARKS)}, or give a function from a "
            "batch of images in [0, 1] to the marked batch."
        )
    apply = mark if callable(mark) else MARKS[mark]
    sample = biased(dataset, classes, strength=0, size=size, seed=seed)
    assert sample.train.labels is not None and sample.test is not None
    others, draws = as_ood(ood, sample), seeds.generator(seed, "two sources")
    in_test = _random_half(sample.test, draws)
    if (most := _MAX_OOD_BYTES // math.prod(others.shape)) < len(others):
        announce_once(f"Using a random {most:,} of the {len(others):,} OOD images.")
        others = others[torch.randperm(len(others), generator=draws)[:most].sort().values]
    with seeds.seeded(seed, "mark"):  # a user's function may draw random numbers
        train = _marked(sample.train, sample.train.labels == 1, apply)
        test = _marked(sample.test, in_test, apply)
        others = _marked(others, _random_half(others, draws), apply)
    name = f"{dataset.name} (two sources)" if dataset.name else ""
    return replace(sample, train=train, test=test, name=name), others


def _random_half(images: ImageSet, draws: torch.Generator) -> Tensor:
    """A mask of half of each class."""
    labels = torch.zeros(len(images), dtype=torch.long) if images.labels is None else images.labels
    shuffled = torch.randperm(len(images), generator=draws)
    ranks, sizes = ranks_in_class(labels[shuffled])
    return (ranks < sizes // 2)[shuffled.argsort()]


def _marked(images: ImageSet, chosen: Tensor, mark: Mark) -> ImageSet:
    pixels, rows = images.take(slice(None)), chosen.nonzero()[:, 0]
    for part in chunks(len(rows), images.shape):
        batch = pixels[rows[part]] / 255
        found = mark(batch)
        is_batch = isinstance(found, Tensor) and found.shape == batch.shape
        # A mark may overshoot [0, 1] a little, and is clipped. NaN or 0 to 255 is a mistake.
        if not is_batch or not found.is_floating_point() or not found.abs().max() < 16:
            raise UserError(
                f"A mark is given a float tensor of shape {tuple(batch.shape)} in [0, 1], and must "
                "return one of the same shape and range."
            )
        pixels[rows[part]] = (255 * found.detach().clamp(0, 1)).round().to(torch.uint8)
    result = images.with_pixels(ImageSet(pixels))
    result.marked = chosen
    return result
