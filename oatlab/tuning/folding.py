"""An eval-mode copy of a model, with each BatchNorm folded into the convolution before it."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Exact types: a subclass, or a user's own module, may do anything in `forward`.
_KNOWN = {
    *(nn.Sequential, nn.Identity, nn.Flatten, nn.Dropout),
    *(nn.Conv2d, nn.BatchNorm2d, nn.Linear),
    *(nn.ReLU, nn.LeakyReLU, nn.GELU, nn.SiLU),
    *(nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d),
}


def is_known(model: nn.Module) -> bool:
    """Whether the model is made only of layers whose behaviour is known, with no hooks."""
    return all(
        (type(layer) in _KNOWN or type(layer).__module__.startswith("oatlab.models."))
        and "forward" not in vars(layer)
        and not (layer._forward_hooks or layer._forward_pre_hooks)
        and not (layer._backward_hooks or layer._backward_pre_hooks)
        for layer in model.modules()
    )


def folded(model: nn.Module, memory_format: torch.memory_format) -> nn.Module:
    """A shallow copy in eval mode. It shares unfolded weights with the model."""
    twin = copy.copy(model)
    twin.training = False
    # Not named_children(), which skips a layer that is used twice.
    children = [(name, child) for name, child in model._modules.items() if child is not None]
    twin._modules = {}
    while children:
        name, child = children.pop(0)
        following = children[0][1] if children and type(model) is nn.Sequential else None
        if _can_fold(child, following):
            twin._modules[name] = FoldedConv(child, children.pop(0)[1], memory_format)
        else:
            twin._modules[name] = folded(child, memory_format)
    return twin


def _can_fold(conv: nn.Module, norm: nn.Module | None) -> bool:
    return (
        isinstance(conv, nn.Conv2d)
        and conv.padding_mode == "zeros"
        and isinstance(norm, nn.BatchNorm2d)
        and norm.running_var is not None
    )


class FoldedConv(nn.Module):
    """In eval mode BatchNorm is y = a·x + b, so it can scale the weights and become the bias."""

    @torch.no_grad()
    def __init__(self, conv: Any, norm: Any, memory_format: torch.memory_format) -> None:
        super().__init__()
        scale = (norm.running_var + norm.eps).rsqrt()
        if norm.affine:
            scale = scale * norm.weight
        bias = scale * ((0 if conv.bias is None else conv.bias) - norm.running_mean)
        self.bias = bias + norm.bias if norm.affine else bias
        self.weight = (conv.weight * scale.view(-1, 1, 1, 1)).contiguous(
            memory_format=memory_format
        )
        self.settings = (conv.stride, conv.padding, conv.dilation, conv.groups)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight, self.bias, *self.settings)
