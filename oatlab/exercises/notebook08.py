"""Pseudo-labels."""

import torch
from torch import nn

from oatlab.exercises import Function
from oatlab.exercises.gpu import on_gpu
from oatlab.exercises.tensors import TensorExercise


def _try(answer: Function) -> None:
    """The teacher's logits are an image's three pixels, clipped so that their scale matters."""
    teacher = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(3), nn.Hardtanh()).eval()
    pixels = torch.tensor([[10, 120, 250], [200, 30, 90], [0, 255, 140], [60, 20, 5]])
    answer(on_gpu(teacher), on_gpu(pixels.byte().view(4, 3, 1, 1)))


pseudo_label = TensorExercise(
    reference=lambda teacher, images: teacher(images / 255).argmax(1),
    cases=_try,
    hint="Divide the pixels by 255. For each image, take the class with the largest logit.",
    mistakes={
        "The network takes pixels in [0, 1].": lambda net, images: net(images.float()).argmax(1),
        "Return the class numbers, not the logits.": lambda net, images: net(images / 255),
    },
)
