"""Making a data set fit for its part in a run: the target, or the OOD set."""

import math
import re
from dataclasses import replace

import numpy as np
import torch

from oatlab.data.fitting import select
from oatlab.data.generated import GENERATORS
from oatlab.data.lookalikes import lookalikes, shared_classes
from oatlab.data.sets import Dataset, ImageSet, content_key, without_labels
from oatlab.messages import UserError, announce_once, join_names, warn

_TEST_FRACTION = 0.2
_MAX_BYTES = 2**30  # of a larger set, evenly spaced images are examined
_copy_counts: dict[tuple[str, ...], tuple[int, int, int]] = {}


def as_target(dataset: Dataset) -> Dataset:
    """The set with labelled training and test images. Lacking the second, a fifth is held out."""
    if not isinstance(dataset, Dataset):
        raise UserError(
            f"A target is a Dataset, not {type(dataset).__name__}. Make one with oatlab.load(...) "
            "or oatlab.Dataset(train, test, classes)."
        )
    title, train, test = dataset.name or "The target", dataset.train, dataset.test
    if train.labels is None:
        raise UserError(
            f"{title} has no labels, so it can be an OOD set but not a target. Put its images in "
            "one folder a class, or add a CSV file with the columns `file` and `label`."
        )
    if not len(train) or train.labels.min() == train.labels.max():
        raise UserError(f"{title} needs training images of at least two classes.")
    if test is not None and test.labels is not None and len(test):
        return dataset

    held_out = torch.zeros(len(train), dtype=torch.bool)
    shuffled = torch.from_numpy(np.random.RandomState(0).permutation(len(train)))
    labels = train.labels[shuffled]
    for label in labels.unique():
        members = shuffled[labels == label]
        count = max(1, round(_TEST_FRACTION * len(members))) if len(members) > 1 else 0
        held_out[members[:count]] = True
    if not held_out.any():
        raise UserError(f"{title} has no test images, and with one image a class none to spare.")
    announce_once(
        f"{title} has no labelled test split: {int(held_out.sum()):,} of its {len(train):,} "
        "images, a fifth of each class and the same ones every time, are held out as one."
    )
    train, test = (select(train, m.nonzero()[:, 0], train.shape) for m in (~held_out, held_out))
    return replace(dataset, train=train, test=test)


def as_ood(ood: Dataset | ImageSet, target: Dataset) -> ImageSet:
    """The training images of `ood` in the target's shape, without labels or look-alike classes."""
    if not isinstance(ood, Dataset | ImageSet):
        raise UserError(
            f"An OOD set is a Dataset or an ImageSet, not {type(ood).__name__}. "
            "Make one with oatlab.load(...)."
        )
    source = ood if isinstance(ood, Dataset) else Dataset(without_labels(ood))
    title, shape = source.name or "The OOD set", target.train.shape
    if not len(source.train):
        raise UserError(f"{title} has no images. For the baseline, pass ood=None.")
    if source.name in GENERATORS and source.train.shape != shape:
        return GENERATORS[source.name](shape, len(source.train))
    images = select(without_labels(source.train), _rows_to_keep(source, target, title), shape)
    in_train, in_test, examined = _count_copies(images, target)
    if in_train or in_test:
        warn(
            f"{title} overlaps the target: of {examined:,} OOD images examined, {in_train:,} are "
            f"target training images and {in_test:,} are target test images. OAT would teach the "
            "model to be unsure of them. Choose another set, or filter this one by sourcing."
        )
    return images


def _rows_to_keep(ood: Dataset, target: Dataset, title: str) -> torch.Tensor | None:
    """The indices of the images whose class is not like one of the target's; None for all."""
    if ood.train.labels is None:
        return None
    shared = shared_classes(ood.classes, target.classes)
    dropped = {*shared, *lookalikes(ood.classes, target.classes)}
    if not dropped:
        return None
    keep = torch.tensor([name not in dropped for name in ood.classes])[ood.train.labels]
    if not keep.any():
        warn(
            f"{title} is not out of distribution: all its classes are the target's, or look like "
            "them. It is used as it is, so its uniform labels contradict the target's."
        )
        return None
    # A WordNet id tells the reader nothing, so it is named by what it looks like.
    names = {name for name in dropped if not re.fullmatch(r"n\d{8}", name)}
    names |= {f"kinds of {it}" for it in target.classes if lookalikes(list(dropped - names), [it])}
    message = (
        f"{title}: left out {int((~keep).sum()):,} images of classes that look like the target's "
        f"({join_names(sorted(names or dropped), 9)})."
    )
    if shared:
        warn(f"{message} It overlaps the target in {join_names(shared)}.")
    else:
        announce_once(message)
    return keep.nonzero()[:, 0]


def _count_copies(images: ImageSet, target: Dataset) -> tuple[int, int, int]:
    """(copies of training images, copies of test images, images examined). Remembered."""
    key = tuple(content_key(part) if part else "" for part in (images, target.train, target.test))
    if key not in _copy_counts:
        sample = images.images[:: math.ceil(images.images.numel() / _MAX_BYTES)]
        hashes = _hashes(sample)
        train, test = (
            int(np.isin(hashes, _hashes(part.images)).sum()) if part else 0
            for part in (target.train, target.test)
        )
        _copy_counts[key] = train, test, len(sample)
    return _copy_counts[key]


def _hashes(images: torch.Tensor) -> list[int]:
    return [hash(image.tobytes()) for image in images.numpy()]
