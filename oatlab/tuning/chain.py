"""A chain of small convolutions and ReLUs on the CPU, with its input gradient written by hand.

Small layers spend as long in allocation, weight repacking and autograd as in multiplying. Here the
whole chain is one autograd node, and its weights are arranged once for all the steps of an attack.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Link:
    """relu(conv(x)) for a `FoldedConv`, and its gradient with respect to x."""

    def __init__(self, conv: Any) -> None:
        self.conv, weight = conv, conv.weight
        self.packed: Tensor | None = None
        self.packs = weight.dtype == torch.float32 and _has_fused_kernel()
        halves = weight.shape[2:] == (3, 3) and conv.settings == ((2, 2), (1, 1), (1, 1), 1)
        self.pair_kernel = _pair_kernel(weight) if halves and weight.shape[1] <= 32 else None

    def forward(self, x: Tensor) -> Tensor:
        if not self.packs:
            return self.conv.forward(x).relu_()
        stride, padding, dilation, groups = self.conv.settings
        geometry = (padding, stride, dilation, groups)
        if self.packed is None:
            pack = torch.ops.mkldnn._reorder_convolution_weight
            self.packed = pack(self.conv.weight, *geometry, x.shape)
        fused = torch.ops.mkldnn._convolution_pointwise
        return fused(x, self.packed, self.conv.bias, *geometry, "relu", [], "")

    def backward(self, gradient: Tensor, x: Tensor, y: Tensor) -> Tensor:
        gradient = torch.ops.aten.threshold_backward(gradient, y, 0)
        if self.pair_kernel is not None:
            pairs = F.conv_transpose2d(gradient, self.pair_kernel, None, (2, 1), (1, 0), (1, 0))
            pixels = pairs.permute(0, 2, 3, 1).reshape(len(x), pairs.shape[2], -1, x.shape[1])
            return pixels.permute(0, 3, 1, 2)[:, :, : x.shape[2], 2 : 2 + x.shape[3]]
        stride, padding, dilation, groups = self.conv.settings
        geometry = (stride, padding, dilation, False, (0, 0), groups)
        return torch.ops.aten.convolution_backward(
            gradient, x, self.conv.weight, None, *geometry, output_mask=(True, False, False)
        )[0]


class Chain(nn.Module):
    def __init__(self, convolutions: list[Any]) -> None:
        super().__init__()
        self.links = [Link(conv) for conv in convolutions]

    def forward(self, x: Tensor) -> Tensor:
        return _ChainFunction.apply(x, self.links)


class _ChainFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, links: list[Link]) -> Tensor:
        activations = [x]
        for link in links:
            activations.append(link.forward(activations[-1]))
        ctx.links = links
        ctx.save_for_backward(*activations)
        return activations[-1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        activations = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        for index in reversed(range(len(ctx.links))):
            gradient = ctx.links[index].backward(gradient, *activations[index : index + 2])
        return gradient, None


def _pair_kernel(weight: Tensor) -> Tensor:
    """A 3×3 kernel of stride 2, as a 3×2 kernel that steps over pairs of neighbouring pixels.

    In channels-last memory such a pair is one pixel with twice the channels. The sums are the same,
    but they fill twice the lanes of a vector register, which a layer with few inputs leaves idle.
    """
    outputs, inputs = weight.shape[:2]
    taps = F.pad(weight, (1, 0)).permute(0, 2, 3, 1)
    return taps.reshape(outputs, 3, 2, 2 * inputs).permute(0, 3, 1, 2)


def _has_fused_kernel() -> bool:
    """Whether this build has the oneDNN operators that `torch.compile` uses on x86."""
    names = ("_convolution_pointwise", "_reorder_convolution_weight")
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return on_x86 and all(hasattr(torch.ops.mkldnn, name) for name in names)
