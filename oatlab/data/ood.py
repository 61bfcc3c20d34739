"""Preparing the images that a run trains on beside the target's: OOD and unlabelled ones."""

import re

import torch
from torch import Tensor

from oatlab.data.copies import are_copies, originals
from oatlab.data.fitting import fit
from oatlab.data.generated import GENERATORS
from oatlab.data.lookalikes import lookalikes, shared_classes
from oatlab.data.sets import Dataset, ImageSet
from oatlab.data.storage import Crops
from oatlab.data.targets import as_target, has_published_split, has_test_set
from oatlab.messages import UserError, announce_once, join_names, warn


def as_ood(ood: Dataset | ImageSet, target: Dataset) -> ImageSet:
    """The training images of `ood` in the target's shape, with no labels.

    Classes that look like the target's are left out, and so are the target's test images.
    """
    if not isinstance(target, Dataset) or target.train.labels is not None:
        target = as_target(target)
    images, doubts = ood_candidates(ood, target)
    images = fit_without_test_images(images, target, ood_title(ood))
    for doubt in doubts + overlap_doubts(images, target, ood_title(ood)):
        warn(doubt)
    return images


def ood_title(ood: Dataset | ImageSet) -> str:
    return getattr(ood, "name", "") or "The OOD set"


def ood_candidates(ood: Dataset | ImageSet, target: Dataset) -> tuple[ImageSet, list[str]]:
    """The images of the classes that are unlike the target's, and any doubt about them."""
    if not isinstance(ood, Dataset | ImageSet):
        raise UserError(
            f"An OOD set is a Dataset or an ImageSet, not {type(ood).__name__}. "
            "Make one with oatlab.load(...)."
        )
    source = ood if isinstance(ood, Dataset) else Dataset(ood.with_labels(None))
    title, images = ood_title(ood), source.train.with_labels(None)
    if not len(images):
        raise UserError(f"{title} has no images. For the baseline, pass ood=None.")
    if source.name in GENERATORS and images.shape != target.train.shape:
        return GENERATORS[source.name](target.train.shape, len(images)), []
    dropped = {
        *shared_classes(source.classes, target.classes),
        *lookalikes(source.classes, target.classes),
    }
    if source.train.labels is None or not dropped:
        return images, []
    keep = torch.tensor([name not in dropped for name in source.classes])[source.train.labels]
    if not keep.any():
        return images, [
            f"{title} is not out of distribution: all its classes are the target's, or look like "
            "them. It is used as it is, so its uniform labels contradict the target's."
        ]
    # A WordNet id tells the reader nothing, so it is named by what it looks like.
    wordnet_ids = [name for name in dropped if re.fullmatch(r"n\d{8}", name)]
    names = dropped - set(wordnet_ids)
    names |= {f"kinds of {name}" for name in target.classes if lookalikes(wordnet_ids, [name])}
    announce_once(
        f"{title}: left out {int((~keep).sum()):,} images of classes that are, or look like, the "
        f"target's ({join_names(sorted(names or dropped), 9)})."
    )
    return images[keep], []


def may_hold_test_images(images: ImageSet, target: Dataset) -> bool:
    # Comparing random crops would mean cutting them all, and none is a copy of a complete image.
    if not has_test_set(target) or isinstance(images.storage, Crops):
        return False
    # A published split stays as it is, although CIFAR-10's has a few near-duplicates.
    return not (has_published_split(target) and images.storage.is_shared_with(target.train.storage))


def are_test_images(images: ImageSet, target: Dataset) -> Tensor:
    """For each image, whether it is one of the target's test images, at any size."""
    if not may_hold_test_images(images, target):
        return torch.zeros(len(images), dtype=torch.bool)
    assert target.test is not None
    exact = are_copies(fit(images, target.test.shape), target.test)
    return exact | (originals(images, target.test) >= 0)


def fit_without_test_images(images: ImageSet, target: Dataset, title: str) -> ImageSet:
    copies = are_test_images(images, target)
    if copies.all():
        raise UserError(
            f"{title} holds only the target's test images, and a model must not train on the "
            "images that test it. Give other images, or leave the set out."
        )
    images = fit(images, target.train.shape)
    if not copies.any():
        return images
    announce_once(f"{title}: left out {int(copies.sum()):,} copies of the target's test images.")
    return images[~copies]


def overlap_doubts(images: ImageSet, target: Dataset, title: str) -> list[str]:
    """A sentence if the fitted OOD images include training images of the target."""
    if isinstance(images.storage, Crops) or not (copies := are_copies(images, target.train)).any():
        return []
    return [
        f"{title} overlaps the target: {int(copies.sum()):,} of its {len(images):,} images are "
        "target training images, and OAT teaches the model to be unsure of them. Choose another "
        "set, or filter this one by sourcing."
    ]
