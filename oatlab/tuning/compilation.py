"""Opt-in `torch.compile`. Only networks are compiled, so a new α never causes a recompile."""

import functools
import weakref
from collections.abc import Callable

import torch
from torch import Tensor, nn

_compiled: weakref.WeakSet[nn.Module] = weakref.WeakSet()


def compile_model(model: nn.Module) -> None:
    model.compile()
    _compiled.add(model)


def compiled_like(model: nn.Module, view: nn.Module) -> Callable[[Tensor], Tensor]:
    """`view`, compiled if `model` is. Each step has a new view, and they all share one graph."""
    return functools.partial(_compiled_call(), view) if model in _compiled else view


@functools.cache
def _compiled_call() -> Callable[[nn.Module, Tensor], Tensor]:
    return torch.compile(lambda view, images: view(images))
