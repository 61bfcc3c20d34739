"""Passing an image set through a model in batches."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from oatlab import tuning
from oatlab.data import ImageSet
from oatlab.messages import UserError


def batches(
    model: nn.Module, images: ImageSet, size: int | None = None
) -> Iterator[tuple[slice, Tensor]]:
    """Each batch's rows, and its images in [0, 1] as the model takes them."""
    device, dtype = tuning.placement(model)
    layout = tuning.memory_format(model)
    size = size or _default_size(model, images)
    for first in range(0, len(images), size):
        rows = slice(first, first + size)
        yield rows, images.images[rows].to(device, dtype, memory_format=layout) / 255


def _default_size(model: nn.Module, images: ImageSet) -> int:
    """Attacking a batch should take no more memory than training the same model does."""
    weights = sum(weight.numel() for weight in model.parameters())
    size = 256 if weights < 1e6 else 128 if weights < 2e7 else 64
    _, height, width = images.shape
    return min(size, max(16, size * 32 * 32 // (height * width)))


@torch.no_grad()
def predict(model: nn.Module, images: ImageSet) -> Tensor:
    """The model's logits for every image, in eval mode, on the CPU."""
    with tuning.attack_view(model) as network:
        try:
            return torch.cat([network(batch).cpu() for _, batch in batches(model, images)])
        except RuntimeError as error:
            if "memory" in str(error):
                raise
            raise UserError(
                f"The model cannot take images of shape {images.shape}: {error}. Build it for "
                "that shape, or resize the images with oatlab.data.fit."
            ) from error
