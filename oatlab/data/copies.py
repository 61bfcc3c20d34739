"""Recognising an image by its content: an exact copy by its hash, a resized one by a thumbnail."""

import hashlib
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from oatlab.data.fitting import centre_box, luminance
from oatlab.data.memo import remembered
from oatlab.data.sets import ImageSet, read_in_chunks

# A resized copy's thumbnail differs from the original's by at most these fractions of
_OF_CONTRAST = 0.25  # the thumbnail's standard deviation,
_OF_NEIGHBOUR = 0.25  # and of its distance to the fourth nearest of the possible originals.
_NEIGHBOURS = 4


def hash_pixels(pixels: Tensor) -> Tensor:
    """One int64 for each image of a batch."""
    digests = (hashlib.sha256(image.data).digest()[:8] for image in pixels.contiguous().numpy())
    return torch.from_numpy(np.frombuffer(b"".join(digests), "<i8").astype(np.int64))


def hashes(images: ImageSet) -> Tensor:
    """One int64 for each image. For a set in a file, they are computed once and cached."""

    def compute() -> np.ndarray:
        return _for_each_image(images, hash_pixels, "Hashing").numpy()

    if (key := images.cache_key) is None:
        return torch.from_numpy(compute())
    return torch.from_numpy(remembered(("hashes", key), compute, images.nbytes))


def are_copies(images: ImageSet, others: ImageSet) -> Tensor:
    """For each image, whether `others` has one with exactly its pixels."""
    return torch.isin(hashes(images), hashes(others))


def originals(images: ImageSet, others: ImageSet) -> Tensor:
    """For each image, the row of `others` that shows the same picture at any size, or -1."""
    key = ("originals", images.fingerprint, others.fingerprint)
    return torch.from_numpy(remembered(key, lambda: _match(images, others), images.nbytes))


def _match(images: ImageSet, others: ImageSet) -> np.ndarray:
    """The comparison with the neighbours keeps a set of similar pictures from matching itself."""
    from scipy.spatial import KDTree  # slow to import

    # Resizing blurs fine detail, so a thumbnail is well below the size of both images.
    side = 8 if min(*images.shape[1:], *others.shape[1:]) >= 32 else 4
    shape = min(images.shape[0], others.shape[0]), side, side
    aspect = others.shape[2] / others.shape[1]
    known = _for_each_image(others, lambda pixels: _thumbnails(pixels, shape, aspect), "Indexing")
    distinct, rows = np.unique(known.flatten(1).numpy(), axis=0, return_index=True)
    tree = KDTree(distinct)

    def find(pixels: Tensor) -> Tensor:
        thumbnails = _thumbnails(pixels, shape, aspect)
        contrast = (thumbnails - thumbnails.mean((2, 3), keepdim=True)).flatten(1).norm(dim=1)
        points, limit = thumbnails.flatten(1).numpy(), _OF_CONTRAST * contrast.numpy()
        # A rough search is enough to find a copy, which is far nearer than any other image.
        near = np.flatnonzero(tree.query(points, eps=24)[0] <= limit)
        distances, nearest = tree.query(points[near], _NEIGHBOURS, eps=2)
        stands_out = distances[:, 0] <= _OF_NEIGHBOUR * distances[:, -1]
        matches = np.full(len(pixels), -1, np.int64)
        matches[near[stands_out]] = rows[nearest[stands_out, 0]]
        return torch.from_numpy(matches)

    return _for_each_image(images, find, "Looking for copies").numpy()


def _for_each_image(images: ImageSet, function: Callable[[Tensor], Tensor], title: str) -> Tensor:
    """Results go into one tensor. In a list they would fragment the heap, and pin every chunk."""
    results, done = None, 0
    for part in map(function, read_in_chunks(images, title)):
        if results is None:
            results = part.new_empty((len(images), *part.shape[1:]))
        results[done : done + len(part)] = part
        done += len(part)
    assert results is not None
    return results


def _thumbnails(pixels: Tensor, shape: tuple[int, int, int], aspect: float) -> Tensor:
    left, top, right, bottom = centre_box(pixels.shape[3], pixels.shape[2], aspect)
    centres = pixels[:, :, top:bottom, left:right].float()
    small = F.interpolate(centres, shape[1:], mode="bilinear", antialias=True)
    return small if small.shape[1] == shape[0] else luminance(small)
