"""A student's experimental result, kept in their notebook as one printed line.

Printed text survives Colab and an LMS, so a class's results can be pooled with no training.
They are what each student reports: nothing here can prove that the runs took place.
"""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oatlab.course.submissions import Submission
from oatlab.messages import UserError

VERSION = 1
ARMS, CHECKPOINTS, METRICS = ("pgd", "oat"), ("last", "best"), ("clean", "pgd20")
_LINE = re.compile(r"^oatlab-result (.*)$", re.M)


@dataclass(frozen=True)
class PairResult:
    """One baseline ("pgd") and one OAT run with the same seed. Arms are named as in `recorded`."""

    student: str  # the id that the student typed
    seed: int  # student_seed(student)
    scale: str  # pool only results of one scale; the assignment's is "class"
    accuracy: dict[str, dict[str, dict[str, float]]]  # [arm][checkpoint][metric], a fraction

    def difference(self, metric: str = "pgd20", checkpoint: str = "last") -> float:
        """OAT less the baseline."""
        return self.accuracy["oat"][checkpoint][metric] - self.accuracy["pgd"][checkpoint][metric]

    def line(self) -> str:
        """What the notebook prints, and `read_result` reads."""
        return "oatlab-result " + json.dumps({"version": VERSION, **dataclasses.asdict(self)})


def student_seed(student: str) -> int:
    """A seed for each student. It is at least 1,000, so it differs from the recorded seeds."""
    if not str(student).strip():
        raise UserError("Your seed comes from your student id. Type the id between the quotes.")
    digest = hashlib.sha256(str(student).strip().casefold().encode()).digest()
    return 1000 + int.from_bytes(digest, "little") % 10**9


def read_result(notebook: Mapping[str, Any]) -> PairResult | None:
    """The result printed last in a notebook, or None. Raises UserError if it is damaged."""
    lines = _LINE.findall(Submission(notebook).printed())
    if not lines:
        return None
    try:
        stored = json.loads(lines[-1])
        if stored["version"] != VERSION:
            raise ValueError(f"it has version {stored['version']}, and this kit reads {VERSION}")
        accuracy = {
            arm: {
                point: {name: _fraction(stored["accuracy"][arm][point][name]) for name in METRICS}
                for point in CHECKPOINTS
            }
            for arm in ARMS
        }
        student = str(stored["student"])
        if stored["seed"] != student_seed(student):
            raise ValueError("its seed is not the one that its student id gives")
        return PairResult(student, student_seed(student), str(stored["scale"]), accuracy)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise UserError(
            f"The notebook's line 'oatlab-result' cannot be used: {error}. Run its cell again."
        ) from error


def _fraction(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{value} is not an accuracy")
    return float(value)
