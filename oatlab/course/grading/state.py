"""grading.json: what one run leaves for the next, so that unchanged code is not run again."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from oatlab.course.marking import Mark
from oatlab.files import write_text
from oatlab.messages import UserError

VERSION = 1
FILE = "grading.json"


@dataclass
class State:
    assignment: str
    code: dict[str, Mark] = field(default_factory=dict)  # by a digest of the code and its terms
    gradebook: str = ""  # a digest of the one written last, to notice edits
    pages: list[str] = field(default_factory=list)  # those written last, to remove stale ones

    def save(self, out: Path) -> None:
        code = {key: [mark.points, mark.hint] for key, mark in self.code.items()}
        write_text(out / FILE, json.dumps({"version": VERSION, **vars(self), "code": code}))


def load_state(out: Path, assignment: str) -> State:
    path = out / FILE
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
