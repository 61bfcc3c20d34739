"""An eval-mode copy of a model, with each BatchNorm folded into the convolution before it."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oatlab.tuning.chain import Chain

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


def folded(model: nn.Module, layout: torch.memory_format, chains: bool) -> nn.Module:
    """A shallow copy in eval mode. It shares the weights that are not folded with the model."""
    if type(model) is not nn.Sequential:
        twin = copy.copy(model)
        twin.training = False
        twin._modules = {
            name: folded(child, layout, chains) for name, child in model.named_children()
        }
        return twin
    layers: list[nn.Module] = []
    waiting = list(model)
    while waiting:
        links = []
        while chains and _can_fold(waiting) and [type(x) for x in waiting[2:3]] == [nn.ReLU]:
            links.append(FoldedConv(waiting[0], waiting[1], layout))
            del waiting[:3]
        if links:
            layers.append(Chain(links))
        elif _can_fold(waiting):
            layers.append(FoldedConv(waiting.pop(0), waiting.pop(0), layout))
        else:
            layers.append(folded(waiting.pop(0), layout, chains))
    return nn.Sequential(*layers)


def _can_fold(layers: list[nn.Module]) -> bool:
    conv, norm = [*layers, None, None][:2]
    return (
        isinstance(conv, nn.Conv2d)
        and conv.padding_mode == "zeros"
        and not isinstance(conv.padding, str)
        and isinstance(norm, nn.BatchNorm2d)
        and norm.running_var is not None
    )


class FoldedConv(nn.Module):
    """In eval mode BatchNorm is y = a·x + b, so it can scale the weights and become the bias."""

    @torch.no_grad()
    def __init__(self, conv: Any, norm: Any, layout: torch.memory_format) -> None:
        super().__init__()
        scale = (norm.running_var + norm.eps).rsqrt()
        if norm.affine:
            scale = scale * norm.weight
        bias = scale * ((0 if conv.bias is None else conv.bias) - norm.running_mean)
        self.bias = bias + norm.bias if norm.affine else bias
        self.weight = (conv.weight * scale.view(-1, 1, 1, 1)).contiguous(memory_format=layout)
        self.settings = (conv.stride, conv.padding, conv.dilation, conv.groups)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight, self.bias, *self.settings)
