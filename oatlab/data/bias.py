"""Badly collected samples: real images, chosen so that a cue such as brightness gives the class."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from oatlab import seeds
from oatlab.data.sets import Dataset, ImageSet, chunks
from oatlab.data.targets import as_target
from oatlab.messages import UserError

TAIL = 0.3  # the share of a class that a fully biased sample is drawn from
SUFFIX = " (biased sample)"  # after the name of the set that it is drawn from
MARK = "mark"  # the cue of a set from `two_sources`: 1 for an image that carries the mark

# One of CUES, MARK, or a function from a batch of images in [0, 1] to one score an image.
Cue = str | Callable[[Tensor], Any]


def brightness(images: Tensor) -> Tensor:
    """The mean pixel."""
    return images.mean((1, 2, 3))


def blueness(images: Tensor) -> Tensor:
    """Blue, minus the mean of red and green."""
    if images.shape[1] != 3:
        raise UserError('Greyscale images have no blueness. Use cue="brightness", or a function.')
    red, green, blue = images.mean((2, 3)).unbind(1)
    return blue - (red + green) / 2


CUES = {"brightness": brightness, "blueness": blueness}


def biased(
    dataset: Dataset,
    classes: Sequence[str],
    *,
    cue: Cue = "brightness",
    strength: float = 1.0,
    size: int = 1200,
    seed: int = 0,
) -> Dataset:
    """`size` training images of two classes, the first low in `cue` and the second high.

    At strength 1 each class is drawn from its most extreme 30%. That share widens linearly to the
    full class, a fair sample, at strength 0. No pixel is changed, and the test set is all the test
    images of the two classes.
    """
    if not isinstance(strength, Real) or not 0 <= float(strength) <= 1:
        raise UserError(f"strength goes from 0 (a fair sample) to 1, not {strength!r}.")
    if not isinstance(size, Integral) or int(size) < 2:
        raise UserError(f"size is a whole number of training images, 2 or more, not {size!r}.")
    dataset = as_target(dataset)
    assert dataset.test is not None
    labels = _labels_of(classes, dataset)
    names = tuple(dataset.classes[label] for label in labels)

    share = 1 - (1 - TAIL) * float(strength)
    pools = []
    for label, highest_first in zip(labels, (False, True), strict=True):
        members = _members(dataset.train, label)
        scores = cue_scores(dataset.train[members], cue)
        order = scores.argsort(descending=highest_first, stable=True)
        pools.append(members[order[: math.floor(share * len(members) + 1e-9)]])

    counts = (size - size // 2, size // 2)
    if any(count > len(pool) for count, pool in zip(counts, pools, strict=True)):
        largest = min(2 * len(pools[0]), 2 * len(pools[1]) + 1)
        cure = f"The largest size that fits is {largest}." if largest > 1 else "Add images."
        raise UserError(
            f"size={size} needs more images than there are: at strength {strength:g}, "
            f"{len(pools[0])} of {names[0]} and {len(pools[1])} of {names[1]} qualify. {cure}"
        )
    generator = seeds.generator(seed, "biased")
    train = [
        pool[torch.randperm(len(pool), generator=generator)[:count]]
        for count, pool in zip(counts, pools, strict=True)
    ]
    test = [_members(dataset.test, label) for label in labels]
    name = f"{dataset.name}{SUFFIX}" if dataset.name else ""
    parts = _relabelled(dataset.train, train), _relabelled(dataset.test, test)
    return Dataset(*parts, names, name, catalogued=dataset.catalogued)


def cue_groups(dataset: Dataset, cue: Cue | None = None) -> dict[str, ImageSet]:
    """The test images that agree with the training set's use of `cue`, and those that conflict.

    A class is high if its training images score above the training set's mean. A test image agrees
    if it is on its class's side of the test set's median. The default cue is the mark for a
    two-source sample, and brightness for any other set.
    """
    dataset = as_target(dataset)
    train, test = dataset.train, dataset.test
    assert test is not None and test.labels is not None
    if cue is None:
        cue = "brightness" if train.marked is None else MARK
    seen = cue_scores(train, cue)
    class_means = torch.stack([seen[train.labels == k].mean() for k in range(len(dataset.classes))])
    scores = cue_scores(test, cue)
    # Scores that equal the median go to whichever side is smaller, as for a cue of 0 or 1.
    above, at_least = scores > scores.median(), scores >= scores.median()
    is_high = min(above, at_least, key=lambda flags: abs(float(flags.float().mean()) - 0.5))
    agrees = is_high == (class_means > seen.mean())[test.labels]
    groups = {"agreeing": test[agrees], "conflicting": test[~agrees]}
    if not is_high.any() or not all(map(len, groups.values())):
        raise UserError(
            "This cue does not divide the test images into some that agree with it and some that "
            "conflict. Choose another cue, or add test images that break the pattern."
        )
    return groups


def cue_scores(images: ImageSet, cue: Cue) -> Tensor:
    """One score an image."""
    if cue == MARK:
        if images.marked is None:
            raise UserError(
                f"cue={MARK!r} is for the images that oatlab.data.two_sources returns, and these "
                f"are others. Choose from {', '.join(CUES)}, or give a function."
            )
        return images.marked.double()
    if not callable(cue) and not (isinstance(cue, str) and cue in CUES):
        raise UserError(
            f"There is no cue {cue!r}. Choose from {', '.join(CUES)}, or give a function from a "
            "batch of images to one score an image."
        )
    score = cue if callable(cue) else CUES[cue]
    scores = torch.empty(len(images), dtype=torch.float64)
    for rows in chunks(len(images), images.shape):
        batch = images.take(rows) / 255
        found = score(batch)
        try:
            scores[rows] = torch.as_tensor(found).detach().reshape(len(batch))
        except (TypeError, ValueError, RuntimeError):
            raise UserError(
                f"A cue gives one number an image, but for {len(batch)} images this one gave "
                f"{getattr(found, 'shape', found)!r:.60}. Reduce over all axes but the first."
            ) from None
    if not scores.isfinite().all():
        raise UserError("The cue gave NaN or infinity for some images. Make it finite for all.")
    return scores


def _labels_of(classes: Sequence[str], dataset: Dataset) -> list[int]:
    names = [classes] if isinstance(classes, str | int) else [str(name) for name in classes]
    choices = ", ".join(dataset.classes)
    if len(names) != 2 or names[0] == names[1]:
        raise UserError(f"Name two different classes, not {classes!r}. Choose from {choices}.")
    for name in names:
        if name not in dataset.classes:
            raise UserError(f"There is no class {name!r}. Choose from {choices}.")
    return [dataset.classes.index(str(name)) for name in names]


def _members(images: ImageSet, label: int) -> Tensor:
    assert images.labels is not None
    return (images.labels == label).nonzero()[:, 0]


def _relabelled(images: ImageSet, rows: list[Tensor]) -> ImageSet:
    """The two lists of rows as classes 0 and 1, in the order in which they are stored."""
    labels = torch.cat([torch.full_like(part, label) for label, part in enumerate(rows)])
    stored, order = torch.cat(rows).sort()
    return images[stored].with_labels(labels[order])
