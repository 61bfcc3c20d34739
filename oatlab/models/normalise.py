"""The first layer of every model, so that an attack's ε is measured in pixel values."""

import math

from torch import Tensor, nn

NORMALISATIONS = ("centre", "per-image", "none")


class Centre(nn.Module):
    """Centre the pixels on 0. The BatchNorm that follows sets their scale."""

    def forward(self, images: Tensor) -> Tensor:
        return images - 0.5


class StandardiseEach(nn.Module):
    """Give each image zero mean and unit variance, as the authors' PGD code does."""

    def forward(self, images: Tensor) -> Tensor:
        mean = images.mean((1, 2, 3), keepdim=True)
        variance = images.var((1, 2, 3), keepdim=True, correction=0)
        # The floor goes under the root, whose gradient at a blank image would be infinite.
        floor = 1 / (255**2 * math.prod(images.shape[1:]))
        return (images - mean) / variance.clamp(min=floor).sqrt()


def normaliser(name: str) -> nn.Module:
    return {"centre": Centre, "per-image": StandardiseEach, "none": nn.Identity}[name]()
