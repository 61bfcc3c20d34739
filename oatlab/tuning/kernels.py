"""A convolution on the CPU whose weights are repacked once, and not at every call."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class Kernel:
    """`settings` are the stride, padding, dilation and groups. No gradient passes through."""

    def __init__(self, weight: Tensor, bias: Tensor | None, settings: Any, relu: bool) -> None:
        self.weight = weight.contiguous(memory_format=torch.channels_last)
        self.bias, self.settings, self.relu = bias, settings, relu
        self.packs = _has_fused_operators(weight.dtype)
        self.packed: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if not self.packs:
            y = F.conv2d(x, self.weight, self.bias, *self.settings)
            return y.relu_() if self.relu else y
        stride, padding, dilation, groups = self.settings
        geometry, onednn = (padding, stride, dilation, groups), torch.ops.mkldnn
        if self.packed is None:
            self.packed = onednn._reorder_convolution_weight(self.weight, *geometry, x.shape)
        after = "relu" if self.relu else "none"
        return onednn._convolution_pointwise(x, self.packed, self.bias, *geometry, after, [], "")


def cpu_dtype(dtype: torch.dtype = torch.float32) -> torch.dtype:
    """The type that a layer with weights of `dtype` computes in, now: autocast may lower it."""
    # The call that asks this directly changed its name after torch 2.2.
    probe = torch.ones(1, 1, dtype=dtype)
    return (probe @ probe).dtype


def _has_fused_operators(dtype: torch.dtype) -> bool:
    """Whether this build has the private oneDNN operators that `torch.compile` uses on x86."""
    names = ("_convolution_pointwise", "_reorder_convolution_weight")
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not on_x86 or not all(hasattr(torch.ops.mkldnn, name) for name in names):
        return False
    if dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float32
