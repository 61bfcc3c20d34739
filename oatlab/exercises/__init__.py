"""The checks of the lessons' exercises: one module a notebook, each a list of `Exercise`s.

A notebook's cell defines a function that raises NotImplementedError, and ends with
`name = check.name(name)`. Its solution is folded away in the next cell.
"""

import inspect
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

Function = Callable[..., Any]


@dataclass
class Call:
    """What one call of an answer did. Side effects and errors are worded as hints."""

    arguments: tuple[Any, ...]
    result: Any = None
    numbers: np.ndarray | None = None  # the result, if it can be read as numbers
    side_effects: list[str] = field(default_factory=list)
    error: str = ""


@dataclass(frozen=True)
class Exercise:
    """Compares what a student's function does with what a right one, and wrong ones, do."""

    reference: Function  # a right answer, which later cells use until the student has one
    cases: Callable[[Function], object]  # calls an answer on fresh inputs, the simplest first
    hint: str  # for a wrong answer that is none of the `mistakes`
    # A hint, and its wrong answer: a function, or the `mistake` to ask the reference to make.
    mistakes: Mapping[str, Function | str] = field(default_factory=dict)
    tolerance: float = 1e-5  # absolute
    read: Function = lambda result: result  # the numbers to compare

    def __call__(self, answer: Function) -> Function:
        """Say whether `answer` is right. Return it if so, and the reference if not."""
        if feedback := self.feedback(answer):
            print(f"{feedback}\nFor now, later cells use the kit's answer.")
            return self.reference
        print("Right.")
        return answer

    def feedback(self, answer: Function) -> str:
        """What to do next, or "" if later cells can rely on `answer`."""
        calls = self._calls(answer)
        if calls[0].error.partition("\n")[0] == "NotImplementedError: ":
            return "Not written yet. Fill in the function, and run this cell again."
        for case, right in enumerate(self._calls(self.reference)):
            if fault := self._fault(calls[: case + 1], right):
                return f"Not yet. {fault}"
        return ""

    def wrong_answers(self) -> dict[str, Function]:
        return {
            hint: partial(self.reference, mistake=wrong) if isinstance(wrong, str) else wrong
            for hint, wrong in self.mistakes.items()
        }

    def _fault(self, calls: list[Call], right: Call) -> str:
        """What is wrong with the last of the calls so far."""
        yours = calls[-1]
        if yours.error:
            return f"{yours.error}\n{self.hint}"
        if yours.result is None or yours.result is ...:
            return "End the function with a `return` of its result."
        if unwanted := [it for it in yours.side_effects if it not in right.side_effects]:
            return unwanted[0]
        if self._agree(yours.numbers, right.numbers):
            return self._unusable(yours, right)
        for hint, wrong in self.wrong_answers().items():
            pairs = zip(calls, self._calls(wrong), strict=False)
            if all(self._agree(mine.numbers, mistaken.numbers) for mine, mistaken in pairs):
                return hint
        assert right.numbers is not None
        if yours.numbers is None or yours.numbers.shape != right.numbers.shape:
            return f"Return {_describe(right)}, not {_describe(yours)}."
        for factor, hint in (-1, "The sign is reversed."), (100, "Return a fraction of 1."):
            if self._agree(yours.numbers / factor, right.numbers):
                return hint
        return f"The result is wrong, and the check cannot tell why. Retrace the steps: {self.hint}"

    def _unusable(self, yours: Call, right: Call) -> str:
        """Why later cells could not use a result that has the right numbers."""
        if isinstance(right.result, np.ndarray) and not isinstance(yours.result, np.ndarray):
            return "The numbers are right. Return them as a NumPy array."
        return ""

    def _calls(self, function: Function) -> list[Call]:
        def record(*arguments: Any) -> Any:
            calls.append(self._call(function, arguments))
            return calls[-1].result

        calls: list[Call] = []
        self.cases(record)
        return calls

    def _call(self, function: Function, arguments: tuple[Any, ...]) -> Call:
        call, before = Call(arguments), self._state(arguments)
        try:
            call.result = function(*arguments)
        except Exception as error:  # reported, so that the rest of the notebook still runs
            frames = traceback.extract_tb(error.__traceback__)[1:]
            lines = [it.line for it in frames if it.filename == frames[0].filename]
            call.error = "\n    in: ".join([f"{type(error).__name__}: {error}", *map(str, lines)])
        with suppress(TypeError, ValueError, AttributeError):
            call.numbers = np.array(plain(self.read(call.result)), dtype=float)
        after = self._state(arguments)
        call.side_effects = [hint for hint in after if after[hint] != before.get(hint)]
        return call

    def _state(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        """All that a function could change, each under the hint to give if it does."""
        names = inspect.signature(self.reference).parameters
        hint = "Your function changes `{}`, which later cells use again. Work on a copy."
        return {hint.format(name): plain(it) for name, it in zip(names, arguments, strict=False)}

    def _agree(self, first: np.ndarray | None, second: np.ndarray | None) -> bool:
        if first is None or second is None or first.shape != second.shape:
            return False
        return np.allclose(first, second, rtol=0, atol=self.tolerance)


def plain(value: Any) -> Any:
    """A copy in plain lists. `tolist` reads a tensor too, with no need to import torch here."""
    if isinstance(value, list | tuple):
        return [plain(it) for it in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _describe(call: Call) -> str:
    if call.numbers is None or not isinstance(plain(call.result), list | float | int):
        return f"a value of type {type(call.result).__name__}"
    return f"an array of shape {call.numbers.shape}" if call.numbers.ndim else "one number"
