"""The checks of the lessons' exercises: one module a notebook, each a list of `Exercise`s.

A notebook's cell defines a function that raises NotImplementedError, and ends with
`name = check.name(name)`. Its solution is folded away in the next cell.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

Function = Callable[..., Any]


@dataclass(frozen=True)
class Exercise:
    """Compares what a student's function gives with what a right one, and wrong ones, give."""

    reference: Function  # a right answer, which later cells use until the student has one
    outputs: Callable[[Function], Sequence[Any]]  # calls an answer on fresh inputs, case by case
    hint: str  # for a wrong answer that is none of the `mistakes`
    # A hint, and its wrong answer: a function, or the `mistake` to ask the reference to make.
    mistakes: Mapping[str, Function | str] = field(default_factory=dict)
    tolerance: float = 1e-5  # absolute

    def __call__(self, answer: Function) -> Function:
        """Say whether `answer` is right. Return it if so, and the reference if not."""
        if feedback := self.feedback(answer):
            print(f"{feedback} Until then, the kit's answer stands in for yours.")
            return self.reference
        print("Right.")
        return answer

    def feedback(self, answer: Function) -> str:
        """What to do next, or "" if `answer` is right. Its errors keep their tracebacks."""
        try:
            yours = self.outputs(answer)
        except NotImplementedError:
            return "Not written yet. Fill in the function, and run this cell again."
        if any(value is None or value is ... for value in yours):
            return "Not written yet. End the function with a `return` of its result."
        try:
            yours = _arrays(yours)
        except (TypeError, ValueError):
            return f"Not yet. Return numbers. {self.hint}"
        right = _arrays(self.outputs(self.reference))
        if self._agree(yours, right):
            return ""
        for hint, wrong in self.wrong_answers().items():
            if self._agree(yours, _arrays(self.outputs(wrong))):
                return f"Not yet. {hint}"
        for mine, wanted in zip(yours, right, strict=True):
            if mine.shape != wanted.shape:
                return f"Not yet. Return {_describe(wanted)}, not {_describe(mine)}."
        return f"Not yet. {self.hint}"

    def wrong_answers(self) -> dict[str, Function]:
        return {
            hint: partial(self.reference, mistake=wrong) if isinstance(wrong, str) else wrong
            for hint, wrong in self.mistakes.items()
        }

    def _agree(self, first: list[np.ndarray], second: list[np.ndarray]) -> bool:
        return all(
            a.shape == b.shape and np.allclose(a, b, rtol=0, atol=self.tolerance)
            for a, b in zip(first, second, strict=True)
        )


def _arrays(values: Sequence[Any]) -> list[np.ndarray]:
    # `tolist` also reads a torch tensor that has a gradient, with no need to import torch here.
    plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    return [np.array(value, dtype=float) for value in plain]


def _describe(array: np.ndarray) -> str:
    return f"an array of shape {array.shape}" if array.ndim else "one number"
