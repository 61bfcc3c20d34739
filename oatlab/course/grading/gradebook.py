"""gradebook.csv: a row for each student, made anew by every run."""

import hashlib
import itertools
from pathlib import Path

from oatlab.course.grading import sheets
from oatlab.course.grading.entries import Entry
from oatlab.course.grading.state import State
from oatlab.course.marking import Scheme
from oatlab.messages import warn

VERSION = 1
FILE = "gradebook.csv"
_BEFORE = ("student", "name", "email", "status", "total", "out of", "code", "written", "unmarked")
_AFTER = ("notes", "file", "feedback", "version")


def write_gradebook(
    out: Path, entries: list[Entry], scheme: Scheme, feedback: dict[str, str], state: State
) -> None:
    path, ids = out / FILE, [part.id for part in scheme.parts]
    headings = [f"{name} (part)" if name in _BEFORE + _AFTER else name for name in ids]
    rows: list[list[str | float]] = [[*_BEFORE, *headings, *_AFTER]]
    for entry in entries:
        student = entry.student
        rows.append(
            [
                *(sheets.Exact(student.id), student.name, student.email, entry.status),
                *(entry.total(scheme), sum(part.points for part in scheme.parts)),
                *(entry.total(scheme, "code"), entry.total(scheme, "written"), entry.unmarked),
                *("" if points is None else points for points in map(entry.points, ids)),
                entry.all_notes,
                *(entry.file, feedback.get(student.id, ""), VERSION),
            ]
        )
    if path.exists() and _digest(path) != state.gradebook:
        names = (out / f"gradebook-edited-{number}.csv" for number in itertools.count(1))
        kept = next(name for name in names if not name.exists())
        kept.write_bytes(path.read_bytes())
        warn(f"{FILE} was edited, and is kept as {kept.name}. Only marks in marks.csv count.")
    sheets.write(path, rows)
    state.gradebook = _digest(path)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24]
