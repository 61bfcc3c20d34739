"""Opt-in `torch.compile`. Only networks are compiled, so a new α never causes a recompile."""

import functools
import weakref
from collections.abc import Callable

import torch
from torch import Tensor, nn

from oatlab.messages import UserError

_compiled: weakref.WeakSet[nn.Module] = weakref.WeakSet()


def compile_model(model: nn.Module) -> None:
    if torch.__version__ < "2.5":  # it would compile each step's view of the model afresh
        raise UserError(f"compile needs torch 2.5 or newer, not {torch.__version__}. Leave it off.")
    model.compile()
    _compiled.add(model)


def is_compiled(model: nn.Module) -> bool:
    return model in _compiled


def compiled(view: nn.Module) -> Callable[[Tensor], Tensor]:
    """Each step makes a new view of the model to attack. They all share one compiled graph."""
    return functools.partial(_compiled_call(), view)


@functools.cache
def _compiled_call() -> Callable[[nn.Module, Tensor], Tensor]:
    return torch.compile(lambda view, images: view(images))
