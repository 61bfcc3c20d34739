"""A hash of a user's function or object: the same in every process, and changed by any edit.

A function is hashed by its instructions, the values that it reads from its closure or as globals,
and the user's functions that it calls. Installed libraries are hashed by name. Pickling will not
do: it names an importable function without reading its code, and records notebook cells' paths.
"""

import contextlib
import dis
import functools
import hashlib
import importlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oatlab.data import ImageSet

_LIBRARY_FOLDERS = {sysconfig.get_path("stdlib"), str(Path(__file__).parents[1])}
_CACHED_FUNCTION: Any = type(functools.cache(abs))
_MODULE_INTERNALS = {*vars(nn.Module()), "_compiled_call_impl"}


def fingerprint(value: Any, model: nn.Module | None = None) -> str | None:
    """None if `value` holds something unreadable, such as an open file.

    Training changes the weights of `model`, so only its structure and settings count.
    """
    try:
        content = repr(_Reader(model).read(value))
    except Exception:  # A user's object may raise anything when it is looked into.
        return None
    return hashlib.sha256(content.encode()).hexdigest()[:16]


class _Reader:
    """Turns any value into nested lists of numbers and text."""

    def __init__(self, model: nn.Module | None) -> None:
        self.trained = {id(it) for it in (*model.parameters(), *model.buffers())} if model else ()
        self.seen: dict[int, tuple[int, Any]] = {}

    def read(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return value
        if type(value) in (tuple, list):
            return [self.read(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.read(item)) for item in value)
        if id(value) in self.seen:  # Functions and classes may refer to one another.
            return ["seen", self.seen[id(value)][0]]
        self.seen[id(value)] = len(self.seen), value
        return self.read(self._contents(value))

    def _contents(self, value: Any) -> Any:
        if isinstance(value, dict):
            return [type(value), list(value.items())]
        if isinstance(value, Tensor):
            content = None if id(value) in self.trained else _hash_of(value)
            return [list(value.shape), str(value.dtype), value.requires_grad, content]
        if isinstance(value, np.ndarray):
            return [value.shape, value.tolist() if value.dtype.hasobject else _hash_of(value)]
        if isinstance(value, ImageSet):
            return value.fingerprint
        if isinstance(value, nn.Module):
            return _module_contents(value)
        if isinstance(value, FunctionType):
            return _function_contents(value)
        if isinstance(value, type):
            return _class_contents(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, property):
            return value.fget
        if isinstance(value, MethodType):
            return [value.__self__, value.__func__]
        if isinstance(value, staticmethod | classmethod | _CACHED_FUNCTION):
            return value.__wrapped__
        # Anything else says what it is made of, as it would to pickle.
        parts = value.__reduce_ex__(4)
        return parts if isinstance(parts, str) else [_listed(part) for part in parts]


def _module_contents(module: nn.Module) -> Any:
    settings = {key: it for key, it in vars(module).items() if key not in _MODULE_INTERNALS}
    tensors = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    return [type(module), settings, tensors, hooks, list(module.named_children())]


def _class_contents(kind: type) -> Any:
    if _is_library(sys.modules.get(kind.__module__)):
        return f"{kind.__module__}.{kind.__qualname__}"
    members = {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return [kind.__name__, kind.__bases__, members]


def _function_contents(function: FunctionType) -> Any:
    code, closure = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            closure[name] = cell.cell_contents
    if _is_in_library(code.co_filename):  # It may still wrap the user's function or settings.
        return [function.__module__, function.__qualname__, closure]
    instructions = list(_instructions(code, function.__globals__, closure))
    return [function.__defaults__, function.__kwdefaults__, instructions]


def _instructions(
    code: CodeType, global_values: Mapping[str, Any], closure: Mapping[str, Any]
) -> Iterator[Any]:
    """Each instruction with its argument, and with the value of each outside name that it reads."""
    steps = list(dis.get_instructions(code))
    closure = {name: value for name, value in closure.items() if name in code.co_freevars}
    for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
        is_constant = step.opcode in dis.hasconst
        argument = code.co_consts[step.arg or 0] if is_constant else step.argval
        if isinstance(argument, CodeType):
            yield from _instructions(argument, global_values, closure)
            continue
        yield step.opname, argument
        value = None
        if step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError, ValueError):
                value = importlib.import_module(argument)
        elif following.argval in ("append", "steps_done"):
            pass  # A log that is only written to, or the run's own step count, decides nothing.
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            value = global_values.get(argument)
        elif step.opname == "LOAD_DEREF":
            value = closure.get(argument)
        yield _used_members(value, code.co_names)


def _used_members(value: Any, names: tuple[str, ...]) -> Any:
    """Of a user's module, the members that a function names. Any other value is kept as it is."""
    if not isinstance(value, ModuleType) or _is_library(value):
        return value
    members = {name: vars(value)[name] for name in names if name in vars(value)}
    rest = tuple(name for name in names if not isinstance(members.get(name), ModuleType))
    return {name: _used_members(member, rest) for name, member in members.items()}


def _is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return _is_in_library(file) if file else not hasattr(module, "__path__")


def _is_in_library(file: str) -> bool:
    path = Path(file)
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(installed) or any(path.is_relative_to(folder) for folder in _LIBRARY_FOLDERS)


def _hash_of(values: Tensor | np.ndarray) -> str:
    if isinstance(values, Tensor):
        values = values.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
    return hashlib.sha256(values.tobytes()).hexdigest()


def _listed(part: Any) -> Any:
    return list(part) if isinstance(part, Iterator) else part
