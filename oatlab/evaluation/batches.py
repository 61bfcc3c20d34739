"""Passing an image set through a model in batches."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from oatlab import seeds, tuning
from oatlab.attacks import check_count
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
        pixels = images.images[rows]
        batch = pixels.to(device, dtype, memory_format=layout)
        yield rows, batch if pixels.is_floating_point() else batch / 255


def sample_rows(count: int, size: int | None) -> Tensor:
    """A fixed random subset. The first `size` would not do: folders are stored class by class."""
    if size is not None:
        check_count("size", size)
    if size is None or size >= count:
        return torch.arange(count)
    return torch.randperm(count, generator=seeds.generator("sample"))[:size]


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
            return torch.cat([network(x).to("cpu", x.dtype) for _, x in batches(model, images)])
        except (RuntimeError, AssertionError) as error:
            if "memory" in str(error):
                raise
            raise UserError(
                f"The model cannot take images of shape {images.shape}: {error}. Build it for "
                "that shape, or resize the images with oatlab.data.fit."
            ) from error
