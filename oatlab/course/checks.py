"""The check that a student runs after an exercise; grading runs the same one on other cases.

A check holds numbers only: what the solution gave in each case, and what each likely mistake gave.
So it can name a mistake, and yet holds no solution to read.
"""

import base64
import dataclasses
import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from oatlab.course.attempts import NOT_WRITTEN, Attempt, Observation, attempt
from oatlab.messages import UserError

VERSION = 1


@dataclass(frozen=True)
class Check:
    cases: list[dict[str, Any]]
    probe: list[str]  # statements that define `observe`, if the master has one
    expected: list[Observation]
    mistakes: list[tuple[str, list[Observation]]]  # a hint, and what that mistake gives
    hints: dict[str, str]  # for an observation that is wrong in some other way
    hint: str  # for anything else
    tolerance: float  # absolute below 1, and relative above

    def judge(self, tried: Attempt) -> str:
        """A hint, or "" if the attempt is right."""
        if tried.fault:
            return tried.fault
        seen = tried.observations
        if len(seen) == len(self.expected):
            seen = list(map(_packed_like, seen, self.expected))
        wrong = self.differences(seen, self.expected)
        if not wrong:
            return ""
        for hint, observations in self.mistakes:
            if not self.differences(seen, observations):
                return hint
        for yours, right in zip(seen, self.expected, strict=False):
            if yours.keys() != right.keys():
                return f"The number of values to return is {len(right)}, not {len(yours)}."
            for name in right:
                shapes = np.shape(yours[name]), np.shape(right[name])
                if shapes[0] != shapes[1]:
                    return f"Look at the shape of {name}: it is {shapes[0]}, not {shapes[1]}."
        return next((hint for name, hint in self.hints.items() if name in wrong), self.hint)

    def differences(self, yours: list[Observation], theirs: list[Observation]) -> set[str]:
        """The names of the observations that differ in some case."""
        if [each.keys() for each in yours] != [each.keys() for each in theirs]:
            return {"everything"}
        pairs = zip(yours, theirs, strict=True)
        return {name for a, b in pairs for name in b if not self._close(a[name], b[name])}

    def _close(self, yours: Any, theirs: Any) -> bool:
        if np.shape(yours) != np.shape(theirs):
            return False
        half = self.tolerance / 2
        return np.allclose(yours, theirs, rtol=half, atol=half, equal_nan=True)


def _packed_like(yours: Observation, right: Observation) -> Observation:
    """A few numbers are as right in a tuple as in a list or an array."""
    if "value 1" in right and np.shape(yours.get("the result", 0)) == (len(right),):
        return dict(zip(right, yours["the result"], strict=True))
    if "value 1" in yours and "the result" in right and not any(map(np.ndim, yours.values())):
        return {"the result": list(yours.values())}
    return yours


def pack(checks: dict[str, Check]) -> str:
    content = {name: dataclasses.asdict(check) for name, check in checks.items()}
    text = json.dumps({"version": VERSION, "checks": content}, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode(), 9)).decode()


class Checks:
    """A handout's `check`: `check("name", function)` tries an exercise and prints the verdict."""

    def __init__(self, packed: str) -> None:
        try:
            content = json.loads(zlib.decompress(base64.b64decode(packed)))
        except (ValueError, zlib.error) as error:
            raise UserError("This cell was changed. Copy it from a fresh handout.") from error
        if content["version"] != VERSION:
            raise UserError("This handout is from another version of oatlab. Update the kit.")
        self._checks = {name: Check(**fields) for name, fields in content["checks"].items()}
        self._passed: set[str] = set()

    def __call__(self, name: str, function: Any) -> None:
        if name not in self._checks:
            raise UserError(f"There is no exercise {name!r}. Choose from {list(self._checks)}.")
        check = self._checks[name]
        hint = check.judge(attempt(function, check.cases, check.probe))
        self._passed.discard(name)
        if hint:
            print(f"{name}: {hint}" if hint == NOT_WRITTEN else f"✗ {name}: {hint}")
        else:
            self._passed.add(name)
            print(f"✓ {name} is right in all {len(check.cases)} cases. Grading uses others.")

    def passed(self, *names: str) -> bool:
        """Whether these checks passed when last run. If not, it says which to go back to."""
        waiting = [name for name in names if name not in self._passed]
        if waiting:
            print(f"This cell waits until you pass the check of {', '.join(waiting)}.")
        return not waiting

    def summary(self) -> None:
        waiting = [name for name in self._checks if name not in self._passed]
        print(f"{len(self._passed)} of {len(self._checks)} checks pass.", end=" ")
        print(f"Still to do: {', '.join(waiting)}." if waiting else "")
