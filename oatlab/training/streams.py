"""An image set as an endless shuffled sequence, any part of which can be read at any time."""

import torch
from torch import Tensor

from oatlab import seeds
from oatlab.data import ImageSet
from oatlab.tuning.transfer import resident, send


class Stream:
    """Each pass over the set is a new permutation, which depends on the seed and the pass alone."""

    def __init__(self, source: ImageSet, key: tuple[int, str], device: torch.device) -> None:
        self.images = resident(source.images, device)
        self.labels = source.labels
        self.key, self.device = key, device
        self._pass, self._order = -1, torch.empty(0)

    def rows(self, first: int, count: int) -> Tensor:
        """The rows of the set that stand at `count` places of the sequence, from `first` on."""
        parts = [torch.empty(0, dtype=torch.long)]
        while count:
            number, offset = divmod(first, len(self.images))
            if number != self._pass:
                generator = seeds.generator(*self.key, number)
                self._pass, self._order = (
                    number,
                    torch.randperm(len(self.images), generator=generator),
                )
            parts.append(self._order[offset : offset + count])
            first, count = first + len(parts[-1]), count - len(parts[-1])
        return torch.cat(parts)

    def take(self, rows: Tensor) -> Tensor:
        """Those images, on the device."""
        return send(self.images.index_select(0, send(rows, self.images.device)), self.device)
