"""A chain of convolutions and ReLUs on the CPU, with its input gradient written by hand.

Small layers spend as long in allocation, weight repacking and autograd as in multiplying. Here the
whole chain is one autograd node, and each layer's gradient is itself a forward convolution.
Between layers a gradient is N×H×W×C, or a view of that with H and W each split into pairs.
"""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oatlab.tuning.kernels import Kernel, cpu_dtype

ONE, ZERO = (1, 1), (0, 0)


class Chain(nn.Module):
    """relu(conv(... relu(conv(x)))), for `FoldedConv` layers. Their weights get no gradient."""

    def __init__(self, convolutions: list[Any]) -> None:
        super().__init__()
        self.dtype = cpu_dtype(convolutions[0].weight.dtype)
        self.links = [
            Link(conv.weight.to(self.dtype), conv.bias.to(self.dtype), conv.settings)
            for conv in convolutions
        ]

    def forward(self, x: Tensor) -> Tensor:
        return _ChainFunction.apply(x.to(self.dtype), self.links)


class _ChainFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, links: list["Link"]) -> Tensor:
        activations = [x]
        for link in links:
            activations.append(link.forward(activations[-1]))
        ctx.links = links
        ctx.save_for_backward(*activations)
        return activations[-1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        activations, gradient = ctx.saved_tensors, _last(gradient).contiguous()
        for index in reversed(range(len(ctx.links))):
            gradient = ctx.links[index].backward(gradient, *activations[index : index + 2])
        return _first(gradient.reshape(_last(activations[0]).shape)), None


class Link:
    """y = relu(conv(x)), and the gradient at x from the gradient at y."""

    def __init__(self, weight: Tensor, bias: Tensor, settings: Any) -> None:
        self.weight, self.settings = weight, settings
        self.forward = Kernel(weight, bias, settings, relu=True)
        usual = weight.shape[2:] == (3, 3) and settings[1:] == (ONE, ONE, 1)
        self.keeps_size = usual and settings[0] == ONE
        # With few inputs the stock kernel leaves most lanes of a vector register idle.
        self.halves_few = usual and settings[0] == (2, 2) and weight.shape[1] <= 32
        self.buffer = torch.empty(0)

    def backward(self, gradient: Tensor, x: Tensor, y: Tensor) -> Tensor:
        count, channels, height, width = y.shape
        blocks = self.halves_few and x.shape[2:] == (2 * height, 2 * width)
        # The block kernel needs a row and a column of zeros after the last ones.
        if self.buffer.shape != (shape := (count, height + blocks, width + blocks, channels)):
            self.buffer = y.new_zeros(shape)
        inside = self.buffer[:, :height, :width].view(gradient.shape)
        relu_gradient = torch.ops.aten.threshold_backward.grad_input
        relu_gradient(gradient, _last(y).view(gradient.shape), 0, grad_input=inside)

        masked = _first(self.buffer)
        if blocks:
            return _last(self.block_kernel(masked)).unflatten(3, (2, 2, -1)).transpose(2, 3)
        if self.keeps_size:
            return _last(self.mirror_kernel(masked))
        stride, padding, dilation, groups = self.settings
        geometry = (stride, padding, dilation, False, ZERO, groups)
        stock = torch.ops.aten.convolution_backward
        return _last(stock(masked, x, self.weight, None, *geometry, (True, False, False))[0])

    @cached_property
    def mirror_kernel(self) -> Kernel:
        """At stride 1, the gradient is a convolution with the kernel turned about."""
        return Kernel(self.weight.transpose(0, 1).flip(2, 3), None, self.settings, relu=False)

    @cached_property
    def block_kernel(self) -> Kernel:
        """At stride 2, it gives a 2×2 block of pixels at once: the taps, sorted by their pixel."""
        outputs, inputs = self.weight.shape[:2]
        taps = F.pad(self.weight, (1, 0, 1, 0)).reshape(outputs, inputs, 2, 2, 2, 2).flip(2, 4)
        weight = taps.permute(3, 5, 1, 0, 2, 4).reshape(4 * inputs, outputs, 2, 2)
        return Kernel(weight, None, (ONE, ZERO, ONE, 1), relu=False)


def _last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def _first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)
