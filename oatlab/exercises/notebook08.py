"""Pseudo-labels."""

import torch

from oatlab.exercises import Exercise

# The teacher's logits are an image's three pixels, folded so that their scale matters.
IMAGES = torch.tensor([[10, 120, 250], [200, 30, 90], [0, 255, 140], [60, 20, 5]]).byte()


def _teacher(images: torch.Tensor) -> torch.Tensor:
    return -(images.float() - 0.5).abs()


pseudo_label = Exercise(
    reference=lambda teacher, images: teacher(images / 255).argmax(1),
    outputs=lambda answer: [answer(_teacher, IMAGES)],
    hint="For each image, take the class with the largest logit.",
    mistakes={
        "The network takes pixels in [0, 1].": lambda teacher, images: teacher(images).argmax(1),
        "Return the class numbers, not the logits.": lambda teacher, images: teacher(images / 255),
    },
)
