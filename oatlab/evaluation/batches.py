"""Passing an image set through a model in batches."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from oatlab import tuning
from oatlab.data import ImageSet


def batches(model: nn.Module, images: ImageSet) -> Iterator[tuple[slice, Tensor]]:
    """Each batch's rows, and its images in [0, 1] as the model takes them."""
    device, dtype = tuning.placement(model)
    layout = tuning.memory_format(model)
    _, height, width = images.shape
    size = min(256, max(16, 256 * 32 * 32 // (height * width)))
    for first in range(0, len(images), size):
        rows = slice(first, first + size)
        yield rows, images.images[rows].to(device, dtype, memory_format=layout) / 255


@torch.no_grad()
def predict(model: nn.Module, images: ImageSet) -> Tensor:
    """The model's logits for every image, in eval mode, on the CPU."""
    with tuning.attack_view(model) as network:
        return torch.cat([network(batch).cpu() for _, batch in batches(model, images)])
