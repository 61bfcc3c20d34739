"""The input gradient of a chain of convolutions and ReLUs, written out by hand for the CPU.

Small layers spend as long allocating memory and passing through autograd as multiplying. Here the
whole chain is one autograd node, and each ReLU masks the gradient in place.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Chain(nn.Module):
    """relu(conv(...relu(conv(x)))), for `FoldedConv` layers. Their weights get no gradient."""

    def __init__(self, convolutions: list[Any]) -> None:
        super().__init__()
        self.convolutions = convolutions
        first = convolutions[0]
        thin = first.weight.shape[1] <= 3 and first.weight.shape[2:] == (3, 3)
        halves = first.settings == ((2, 2), (1, 1), (1, 1), 1)
        self.block_kernel = _block_kernel(first.weight) if thin and halves else None

    def forward(self, x: Tensor) -> Tensor:
        return _ChainFunction.apply(x, self)


class _ChainFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, chain: Chain) -> Tensor:
        activations = [x]
        for conv in chain.convolutions:
            activations.append(conv.forward(activations[-1]).relu_())
        ctx.chain = chain
        ctx.save_for_backward(*activations)
        return activations[-1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        chain, activations = ctx.chain, ctx.saved_tensors
        # A copy, since a residual connection hands the same gradient to two branches.
        gradient = gradient.clone(memory_format=torch.channels_last)
        for index in reversed(range(len(chain.convolutions))):
            conv, x, y = chain.convolutions[index], activations[index], activations[index + 1]
            torch.ops.aten.threshold_backward.grad_input(gradient, y, 0, grad_input=gradient)
            if index == 0 and chain.block_kernel is not None:
                return _pixel_gradient(gradient, chain.block_kernel, x.shape), None
            stride, padding, dilation, groups = conv.settings
            geometry = (stride, padding, dilation, False, (0, 0), groups)
            gradient, _, _ = torch.ops.aten.convolution_backward(
                gradient, x, conv.weight, None, *geometry, output_mask=(True, False, False)
            )
        return gradient, None


# For a first layer with stride 2, the stock kernel fills 3 lanes of a register, one a colour.
# The same sums, arranged as a convolution that yields a 2×2 block of pixels at once, fill 12.
def _block_kernel(weight: Tensor) -> Tensor:
    """The 3×3 taps, sorted by which pixel of the block each one reaches."""
    outputs, colours = weight.shape[:2]
    taps = F.pad(weight, (1, 0, 1, 0)).reshape(outputs, colours, 2, 2, 2, 2).flip(2, 4)
    kernel = taps.permute(3, 5, 1, 0, 2, 4).reshape(4 * colours, outputs, 2, 2)
    return kernel.contiguous(memory_format=torch.channels_last)


def _pixel_gradient(gradient: Tensor, kernel: Tensor, shape: torch.Size) -> Tensor:
    count, colours, height, width = shape
    blocks = F.conv2d(gradient, kernel, padding=1)[:, :, 1:, 1:]
    rows = blocks.permute(0, 2, 3, 1).unflatten(3, (2, 2 * colours)).transpose(2, 3)
    pixels = rows.reshape(count, 2 * gradient.shape[2], 2 * gradient.shape[3], colours)
    return pixels.permute(0, 3, 1, 2)[:, :, :height, :width]
