"""Finding copies of reference images, also after re-encoding, resizing, mirroring or a shift.

A thumbnail, which survives a change of colour, and a colour histogram, which survives a shift, each
nominate a few references for an image. The fine detail then decides: two photographs of different
things can share a layout or a palette, but not their edges.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from oatlab.data import ImageSet
from oatlab.data.copies import hash_pixels
from oatlab.data.fitting import resize
from oatlab.data.sets import read_in_chunks

THRESHOLD = 0.85  # the correlation of fine detail from which two images are called copies
_CANDIDATES = 6
_SIDE = 32
_SHIFT = 4  # pixels, at that side
_SCORES = 2**23  # thumbnail comparisons held at once


class Copies:
    """An index of reference images, which must have the shape of the images looked up."""

    def __init__(self, references: list[ImageSet], device: torch.device | str = "cpu") -> None:
        greys, histograms, hashes = [], [], []
        for batch in (batch for part in references for batch in read_in_chunks(part, "Indexing")):
            greys.append(_grey(batch))
            histograms.append(_histogram(batch))
            hashes += hash_pixels(batch).tolist()
        self._grey, self._histograms = torch.cat(greys).to(device), torch.cat(histograms).to(device)
        self._thumbnails = torch.cat([_thumbnail(part) for part in self._grey.split(4096)])
        # A flat image has no detail to correlate, so exact copies are also looked up by hash.
        self._exact = {digest: row for row, digest in enumerate(hashes)}

    def find(self, images: Tensor) -> Tensor:
        """For each uint8 image, the row of the reference that it copies, or -1."""
        step = max(1, _SCORES // len(self._grey))
        matches = [self._closest(part) for part in images.split(step)]
        similarity, row = (torch.cat(column).cpu() for column in zip(*matches, strict=True))
        exact = torch.tensor([self._exact.get(key, -1) for key in hash_pixels(images).tolist()])
        return torch.where(exact >= 0, exact, torch.where(similarity >= THRESHOLD, row, -1))

    def _closest(self, images: Tensor) -> tuple[Tensor, Tensor]:
        grey, count = _grey(images).to(self._grey.device), min(_CANDIDATES, len(self._grey))
        both = torch.cat([grey, grey.flip(3)])
        by_layout = (_thumbnail(both) @ self._thumbnails.T).topk(count).indices
        by_colour = (_histogram(images).to(grey.device) @ self._histograms.T).topk(count).indices
        candidates = torch.cat([by_layout, by_colour.repeat(2, 1)], dim=1)
        theirs = _detail(self._grey[candidates.flatten()]).view(*candidates.shape, _SIDE, _SIDE)
        similarity = _best_correlation(_detail(both), theirs)
        # Put each image's row beside that of its mirror image.
        similarity = torch.cat(similarity.chunk(2), dim=1)
        candidates = torch.cat(candidates.chunk(2), dim=1)
        best, place = similarity.max(1)
        return best, candidates.gather(1, place[:, None])[:, 0]


def _best_correlation(images: Tensor, others: Tensor) -> Tensor:
    """Of the centre of each image (N×1×S×S) with each of its others (N×K×S×S), over all shifts."""
    centres = images[:, :, _SHIFT:-_SHIFT, _SHIFT:-_SHIFT]
    centres = F.normalize(centres.flatten(1)).view_as(centres)
    products = F.conv2d(others.transpose(0, 1), centres, groups=len(images)).transpose(0, 1)
    side = centres.shape[-1]
    energies = others.square().unfold(2, side, 1).sum(-1).unfold(3, side, 1).sum(-1)
    return (products / energies.sqrt().clamp(min=1)).amax((2, 3))


def _grey(images: Tensor) -> Tensor:
    return resize(images, (1, _SIDE, _SIDE), squash=True)


def _thumbnail(grey: Tensor) -> Tensor:
    small = F.interpolate(grey.float(), (8, 8), mode="bilinear", antialias=True).flatten(1)
    return F.normalize(small - small.mean(1, keepdim=True))


def _histogram(images: Tensor) -> Tensor:
    """Square roots of a histogram of 5×5×5 colours, so that a dot product compares two."""
    red, green, blue = (resize(images, (3, _SIDE, _SIDE), squash=True) // 52).flatten(2).unbind(1)
    bins = (25 * red + 5 * green + blue).long()
    counts = torch.zeros(len(images), 125).scatter_add(1, bins, torch.ones(bins.shape))
    return F.normalize(counts.sqrt())


def _detail(grey: Tensor) -> Tensor:
    """Edges: a light blur, which removes noise and JPEG artefacts, minus a heavy one."""
    places = torch.arange(_SIDE, device=grey.device)
    distances = (places[:, None] - places).square()
    light, heavy = (torch.softmax(-distances / (2 * sigma**2), dim=1) for sigma in (0.8, 2.0))
    return light @ grey.float() @ light.T - heavy @ grey.float() @ heavy.T
