"""Counting the exact copies of target images in an OOD set, quickly enough for every run."""

import numpy as np
import torch

from oatlab.data.sets import Dataset, ImageSet, chunks, content_key

_MOST_BYTES = 2**30  # of a larger set, evenly spaced images are examined
_PROBES = 32
_counted: dict[tuple[str, ...], tuple[int, int, int]] = {}


def count_copies(images: ImageSet, target: Dataset) -> tuple[int, int, int]:
    """(copies of training images, copies of test images, images examined). Remembered."""
    key = tuple(content_key(part) if part else "" for part in (images, target.train, target.test))
    if key not in _counted:
        sample = images.images[:: -(-images.images.numel() // _MOST_BYTES)]
        probed = _probe(sample)
        train, test = (
            _count(sample, probed, part.images) if part else 0
            for part in (target.train, target.test)
        )
        _counted[key] = train, test, len(sample)
    return _counted[key]


def _count(images: torch.Tensor, probed: np.ndarray, reference: torch.Tensor) -> int:
    """Compare a few pixels of every image, then all the pixels of those that agree."""
    theirs = _probe(reference)
    ours, others = reference.numpy(), images.numpy()
    known = {hash(ours[row].tobytes()) for row in np.flatnonzero(np.isin(theirs, probed))}
    suspects = np.flatnonzero(np.isin(probed, theirs))
    return sum(hash(others[row].tobytes()) in known for row in suspects)


def _probe(images: torch.Tensor) -> np.ndarray:
    random = np.random.RandomState(0)
    channel, row, column = (random.randint(side, size=_PROBES) for side in images.shape[1:])
    weights = random.randint(2**48, size=_PROBES, dtype=np.int64)
    pixels = images.numpy()
    parts = chunks(len(images), images.shape[1:])
    return np.concatenate([pixels[part, channel, row, column] @ weights for part in parts])
