"""Running a student's function on some cases. Nothing here knows the right answers."""

import contextlib
import io
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any
from unittest import mock

import numpy as np

_KIT = str(Path(__file__).parents[1]) + os.sep
_MAX_NUMBERS = 100_000

# Named numbers, or nested lists of them: what a function gave in one case.
Observation = dict[str, Any]


@dataclass(frozen=True)
class Attempt:
    """What came of each case, or why nothing did. Its fields are plain JSON values."""

    observations: list[Observation] = field(default_factory=list)
    fault: str = ""


class _Fault(Exception):
    """Ends an attempt, with a message for the student."""


NOT_WRITTEN = "Not written yet. Replace `raise NotImplementedError` with your code."


def attempt(function: Any, cases: list[dict[str, Any]], probe: list[str]) -> Attempt:
    """Call `function` on each case, through the `observe` that the code in `probe` may define."""
    observe = run_statements(probe).get("observe", _call)
    try:
        results = [observe(_guarded(function), **decode(case)) for case in cases]
        return Attempt([_observation(result) for result in results])
    except NotImplementedError:
        return Attempt(fault=NOT_WRITTEN)
    except _Fault as fault:
        return Attempt(fault=str(fault))
    except (Exception, SystemExit) as error:
        where = _where(error, function)
        return Attempt(fault=f"Using your function raised {describe(error)}{where}")


def run_statements(code: list[str]) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": "__main__"}
    for statement in code:
        exec(statement, namespace)
    return namespace


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:500]


def _where(error: BaseException, function: Any) -> str:
    """The line of the function that failed, if its source is available, as in a notebook."""
    file = getattr(getattr(function, "__code__", None), "co_filename", None)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.line for frame in frames if frame.filename == file]
    return f"\n  at: {lines[-1]}" if lines and lines[-1] else ""


def encode(value: Any) -> Any:
    """A case as JSON values. Arrays keep their type and shape."""
    if isinstance(value, np.ndarray):
        return {"__array__": value.ravel().tolist(), "as": [value.dtype.name, value.shape]}
    if isinstance(value, dict):
        return {key: encode(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [encode(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any) -> Any:
    if isinstance(value, dict) and "__array__" in value:
        dtype, shape = value["as"]
        return np.array(value["__array__"], dtype).reshape(shape)
    if isinstance(value, dict):
        return {key: decode(each) for key, each in value.items()}
    return [decode(each) for each in value] if isinstance(value, list) else value


def _call(function: Callable[..., Any], /, **case: Any) -> Any:
    return function(*case.values())


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, but it must return something, change no array, and not call the kit."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        arrays = [(each, each.copy()) for each in arguments if isinstance(each, np.ndarray)]
        with _forbid_kit_calls():
            result = function(*arguments, **keywords)
        if result is None or result is ...:
            raise _Fault("Your function returns nothing. Does it end with `return`?")
        if any(now.tobytes() != before.tobytes() for now, before in arrays):
            raise _Fault(
                "Your function changes an array that it was given, as `+=` does. Make a new one."
            )
        return result

    return call


@contextlib.contextmanager
def _forbid_kit_calls() -> Iterator[None]:
    """Notice any of the kit's functions running, under whatever name it was called."""
    called: list[str] = []

    def watch(frame: FrameType, event: str, argument: object) -> None:
        if event == "call" and frame.f_code.co_filename.startswith(_KIT):
            module = frame.f_globals.get("__name__", "oatlab")
            if module != __name__:
                called.append(module)

    before, before_in_threads = sys.getprofile(), threading.getprofile()
    threading.setprofile(watch)
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(before if callable(before) else None)
        threading.setprofile(before_in_threads)
        if called:
            raise _Fault(
                f"Your function calls the kit's code ({called[-1]}), which earns nothing. "
                "Write it yourself."
            )


def _observation(result: Any) -> Observation:
    if isinstance(result, tuple):
        result = {f"value {number}": each for number, each in enumerate(result, 1)}
    named = result if isinstance(result, dict) else {"the result": result}
    return {str(name): _numbers(value) for name, value in named.items()}


def _numbers(value: Any) -> Any:
    try:
        numbers = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        numbers = numbers.astype(float)
    except (TypeError, ValueError):
        raise _Fault(f"Return numbers, not {repr(value)[:60]}.") from None
    if numbers.size > _MAX_NUMBERS:
        raise _Fault(f"The result has the shape {numbers.shape}, which is far too large.")
    return numbers.tolist()


@dataclass(frozen=True)
class Job:
    """All that it takes to try one function, and no right answer. Its fields are JSON values."""

    name: str
    definitions: list[str] = field(default_factory=list)  # the student's statements, in order
    cases: list[dict[str, Any]] = field(default_factory=list)
    probe: list[str] = field(default_factory=list)
    fault: str = ""  # why there is nothing to run, if so


def run_job(job: Job) -> Attempt:
    if job.fault:
        return Attempt(fault=job.fault)
    # A % or ! line calls get_ipython(), and does nothing here.
    namespace: dict[str, Any] = {"__name__": "__main__", "get_ipython": mock.MagicMock}
    failures = []
    for statement in job.definitions:
        # One that fails, such as an import from Colab, may not matter in these cases.
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                exec(statement, namespace)
        except (Exception, SystemExit) as error:
            failures.append(f"`{statement.splitlines()[0][:80]}` raised {describe(error)}")
    if job.name not in namespace:
        return Attempt(fault=" ".join([f"{job.name} could not be defined.", *failures[:1]]))
    with contextlib.redirect_stdout(io.StringIO()):
        tried = attempt(namespace[job.name], job.cases, job.probe)
    if tried.fault and failures:
        return Attempt(fault=f"{tried.fault} Before that, {failures[0]}")
    return tried
