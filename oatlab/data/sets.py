"""The two containers that the whole kit passes around."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from oatlab.messages import UserError

Shape = tuple[int, int, int]

_HASHED_WHOLE = 192 * 2**20  # bytes; all of CIFAR fits
_HASHED_SAMPLE = 4096  # images
_CHUNK = 8 * 2**20  # bytes


class ImageSet:
    """Images as a uint8 tensor N×C×H×W, perhaps memory-mapped, with optional int64 labels."""

    def __init__(self, images: Any, labels: Any = None) -> None:
        self.images: torch.Tensor = _checked_images(images)
        self.labels: torch.Tensor | None = (
            None if labels is None else _checked_labels(labels, len(self.images))
        )
        # Names the stored file that is mapped, if any, so that caches need not read it all.
        self._origin = ""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: Any) -> "ImageSet":
        """A slice shares memory with this set; indices or a mask make a copy."""
        if not isinstance(index, slice):
            index = torch.atleast_1d(torch.as_tensor(index))
            index = index if index.numel() else index.long()
        part = ImageSet(self.images[index], None if self.labels is None else self.labels[index])
        if self._origin and isinstance(index, slice):
            part._origin = f"{self._origin}{index.indices(len(self))}"
        return part

    def __repr__(self) -> str:
        kind = "unlabelled" if self.labels is None else "labelled"
        return f"ImageSet({len(self):,} {kind} images, {'×'.join(map(str, self.shape))})"

    @property
    def shape(self) -> Shape:
        """(channels, height, width) of one image."""
        _, channels, height, width = self.images.shape
        return channels, height, width

    @property
    def fingerprint(self) -> str:
        """A hash of the content. Above 192 MiB it reads the labels and 4,096 spaced images."""
        whole = self.images.numel() <= _HASHED_WHOLE
        return _digest(self, stride=1 if whole else max(1, len(self) // _HASHED_SAMPLE))


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Training images, test images if there are any, and the names that the labels index.

    `skipped` names the files that could not be used, each with its reason.
    """

    train: ImageSet
    test: ImageSet | None = None
    classes: tuple[str, ...] = ()
    name: str = ""
    skipped: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.train, ImageSet) or not isinstance(self.test, ImageSet | None):
            raise UserError("A Dataset is made of ImageSets: use oatlab.ImageSet(images, labels).")
        if self.test is not None and self.test.shape != self.train.shape:
            raise UserError(
                f"The training images are {self.train.shape} and the test images "
                f"{self.test.shape}. Bring them to one shape with oatlab.data.fit."
            )
        labels = [part.labels for part in (self.train, self.test) if part is not None]
        needed = max((int(y.max()) + 1 for y in labels if y is not None and len(y)), default=0)
        classes = tuple(map(str, self.classes if len(self.classes) else range(needed)))
        if needed > len(classes):
            raise UserError(
                f"There is a label {needed - 1}, but only {len(classes)} class names. "
                "Labels count from 0."
            )
        object.__setattr__(self, "classes", classes)

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name or 'unnamed'}: {len(self.train):,} training and "
            f"{len(self.test or ()):,} test images, {'×'.join(map(str, self.train.shape))}, "
            f"{len(self.classes)} classes)"
        )


def chunks(count: int, shape: tuple[int, ...]) -> Iterator[slice]:
    """Slices over `count` images, each a few megabytes, for work that must not load them all."""
    step = max(1, _CHUNK // max(1, int(np.prod(shape))))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def content_key(images: ImageSet) -> str:
    """Unlike the fingerprint, this changes with any one pixel, so it can key a cache."""
    return images._origin + images.fingerprint if images._origin else _digest(images, stride=1)


def without_labels(images: ImageSet) -> ImageSet:
    bare = ImageSet(images.images)
    bare._origin = images._origin
    return bare


def _digest(images: ImageSet, stride: int) -> str:
    digest = hashlib.sha256(str(tuple(images.images.shape)).encode())
    sample = images.images[::stride]
    for part in chunks(len(sample), images.shape):
        digest.update(sample[part].contiguous().numpy().data)
    if images.labels is not None:
        digest.update(images.labels.numpy().astype("<i8").tobytes())
    return digest.hexdigest()[:16]


def _tensor(values: Any, what: str) -> torch.Tensor:
    if isinstance(values, np.ndarray) and any(stride < 0 for stride in values.strides):
        values = values.copy()
    try:
        return torch.as_tensor(values).detach().cpu()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"The {what} must be an array of numbers ({error}).") from None


def _checked_images(images: Any) -> torch.Tensor:
    tensor = _tensor(images, "images")
    if tensor.dtype != torch.uint8:
        raise UserError(
            f"An ImageSet holds uint8 pixels from 0 to 255, not {tensor.dtype}. "
            "For floats in [0, 1], pass (images * 255).round().to(torch.uint8)."
        )
    if tensor.ndim != 4 or tensor.shape[1] not in (1, 3):
        raise UserError(
            f"An ImageSet is N×C×H×W with 1 or 3 channels, not {tuple(tensor.shape)}. For channels "
            "last, pass images.permute(0, 3, 1, 2); for N×H×W, pass images[:, None]."
        )
    return tensor


def _checked_labels(labels: Any, count: int) -> torch.Tensor:
    tensor = _tensor(labels, "labels")
    if tensor.shape != (count,):
        raise UserError(
            f"{count:,} images need {count:,} labels in one row, not shape {tuple(tensor.shape)}."
        )
    whole = tensor.long()
    if count and (whole.min() < 0 or (tensor.is_floating_point() and (whole != tensor).any())):
        raise UserError("Labels are class indices: whole numbers from 0.")
    return whole
