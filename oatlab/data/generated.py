"""OOD sets that need no download, for use as controls. Each is made at the size that is needed."""

import math

import numpy as np

from oatlab.data.sets import ImageSet, Shape

_MAX_BYTES = 2**27


def noise(shape: Shape, count: int = 10_000) -> ImageSet:
    """Independent uniform pixels. Resizing would smooth them into something else."""
    return ImageSet(_random_bytes((_capped_count(count, shape), *shape)))


def blank(shape: Shape, count: int = 10_000) -> ImageSet:
    """Each image is one random colour."""
    colours = _random_bytes((_capped_count(count, shape), shape[0], 1, 1))
    return ImageSet(np.tile(colours, (1, 1, *shape[1:])))


GENERATORS = {"noise": noise, "blank": blank}


def _random_bytes(shape: tuple[int, ...]) -> np.ndarray:
    # NumPy promises that RandomState, unlike its successor, never changes its stream.
    return np.random.RandomState(0).randint(0, 256, shape, np.uint8)


def _capped_count(count: int, shape: Shape) -> int:
    return max(1, min(count, _MAX_BYTES // math.prod(shape)))
