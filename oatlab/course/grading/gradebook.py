"""gradebook.csv, made anew by every run, and grading.json, which one run leaves for the next."""

import hashlib
import itertools
import json
from dataclasses import dataclass, field
from pathlib import Path

from oatlab.course.grading import sheets
from oatlab.course.grading.work import Work
from oatlab.course.marking import Mark, Scheme
from oatlab.files import write_text
from oatlab.messages import UserError, warn

VERSION = 1
FILE = "gradebook.csv"
_BEFORE = ("student", "name", "email", "status", "total", "out of", "code", "written", "unmarked")
_AFTER = ("notes", "file", "feedback", "version")
STATE_FILE = "grading.json"


@dataclass
class State:
    assignment: str
    code: dict[str, Mark] = field(default_factory=dict)  # by a digest of the code and its terms
    gradebook: str = ""  # a digest of the one written last, to notice edits
    pages: list[str] = field(default_factory=list)  # those written last, to remove stale ones

    def save(self, out: Path) -> None:
        code = {key: [mark.points, mark.hint] for key, mark in self.code.items()}
        write_text(out / STATE_FILE, json.dumps({"version": VERSION, **vars(self), "code": code}))


def load_state(out: Path, assignment: str) -> State:
    path = out / STATE_FILE
    if not path.exists():
        return State(assignment)
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("version")) != VERSION:
            raise ValueError(f"it has version {version}, and this kit reads {VERSION}")
        stored["code"] = {key: Mark(*fields) for key, fields in stored["code"].items()}
        state = State(**stored)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(
            f"{path} cannot be used ({error}). Delete it: it holds none of the marks you entered."
        ) from None
    if state.assignment != assignment:
        raise UserError(f"{out} holds the grades of {state.assignment}. Choose another --out.")
    return state


def write_gradebook(
    out: Path, works: list[Work], scheme: Scheme, feedback: dict[str, str], state: State
) -> None:
    path, ids = out / FILE, [part.id for part in scheme.parts]
    headings = [f"{name} (part)" if name in _BEFORE + _AFTER else name for name in ids]
    rows: list[list[str | float]] = [[*_BEFORE, *headings, *_AFTER]]
    for work in works:
        student = work.student
        rows.append(
            [
                *(sheets.Exact(student.id), student.name, student.email, work.status),
                *(work.total(scheme), sum(part.points for part in scheme.parts)),
                *(work.total(scheme, "code"), work.total(scheme, "written"), work.unmarked),
                *("" if points is None else points for points in map(work.points, ids)),
                work.all_notes,
                *(work.file, feedback.get(student.id, ""), VERSION),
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
