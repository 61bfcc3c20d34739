"""Finding a student's work in their notebook, without running any of it.

Cells may have been added, moved, copied or stripped of their metadata. So code is found by its
function's name, and a written answer by the line "Your answer (id)".
"""

import base64
import contextlib
import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from oatlab.course.definitions import Statement, statements
from oatlab.course.masters import PLACEHOLDER

_ANSWER = re.compile(r"^[ \t#*_>]*Your answer \(([\w-]+)\)[*_:. \t]*", re.M | re.I)
_FIGURE = re.compile(r"^# Figure for \(([\w-]+)\)", re.M)
_STAMP = re.compile(r"^# oatlab assignment '(.*)', variant (\w+)$", re.M)
_PICTURES = ("image/png", "image/jpeg", "image/gif")


@dataclass(frozen=True)
class Figure:
    mime: str  # image/png, image/jpeg or image/gif, as the notebook claims
    data: bytes


@dataclass(frozen=True)
class Answer:
    text: str  # the student's Markdown, not escaped; "" if they wrote nothing
    figures: tuple[Figure, ...]


class Submission:
    """Takes a NotebookNode, or a notebook's JSON as a dict. It need not be a valid one."""

    def __init__(self, notebook: Mapping[str, Any]) -> None:
        self.cells = _dicts(notebook.get("cells"))
        self._code = [cell for cell in self.cells if cell.get("cell_type") == "code"]

    @property
    def handout(self) -> tuple[str, str] | None:
        """The name and stamp of the handout that it began as, to compare with a Scheme's."""
        found = _STAMP.search("\n".join(map(_source, self._code)))
        return (found[1], found[2]) if found else None

    def statements(self, name: str = "") -> list[Statement]:
        """Its code, for `needed`, in which a later definition overrides an earlier.

        That is the order last run, if it is known. But what ran after the check of `name` goes
        first, unless it defines `name` anew: reusing a name later cannot undo a passed check.
        """
        cells = sorted(self._code, key=_when_run)
        sources, has_run = list(map(_source, cells)), any(map(_when_run, cells))
        checked = 0
        for place, cell in enumerate(cells, 1):
            is_check = re.search(rf"^check\(.{name}\b", _source(cell), re.M)
            if name and is_check and (_when_run(cell) or not has_run):
                checked = place
        before, after = sources[:checked], sources[checked:]
        own = self.cell_defining(name) if name else ""
        if own and own not in before:  # written after the check, or in a text cell
            before.append(own)
        return [each for source in after + before for each in _readable_statements(source)]

    def cell_defining(self, name: str) -> str:
        """The cell with the student's function, even if it was made a text cell, or ""."""
        texts = [_source(cell) for cell in self.cells if cell.get("cell_type") != "code"]
        unfenced = [re.sub(r"(?sm)\A.*?^```\w*\n(.*?)^```.*", r"\1", t) for t in texts if name in t]
        sources = unfenced + [_source(cell) for cell in sorted(self._code, key=_when_run)]
        found = [each for each in reversed(sources) if re.search(rf"\bdef +{name}\b", each)]
        for source in found:
            if any(name in s.binds and not s.is_stub for s in _readable_statements(source)):
                return source
        return next((source for source in found if not _readable_statements(source)), "")

    def passed(self, name: str) -> bool:
        """Whether the notebook's saved output says that this check passed, when last run."""
        return re.findall(rf"^([✓✗]) {name}\b", self.printed(), re.M)[-1:] == ["✓"]

    def syntax_error(self, name: str) -> str:
        """What is wrong with a cell that was meant to define `name`, or ""."""
        for source in map(_source, self._code):
            try:
                if re.search(rf"\bdef +{name}\b", source):
                    statements(source)
            except SyntaxError as error:
                return f"The cell that defines {name} has a syntax error: {error}."
        return ""

    def answer(self, part_id: str, given: Collection[str], question: str = "") -> Answer:
        """All that was added from the question's cell on, up to the handout's next cell.

        `given` has the first lines of the handout's cells. A figure that the handout's own code
        drew goes with an answer, but is none by itself.
        """
        texts, figures, drawn = [], [], []
        current = None
        ahead, asked = set(given), set(map(str.strip, question.splitlines()))
        for cell in self.cells:
            source, is_code = _source(cell), cell.get("cell_type") == "code"
            marker = _ANSWER.search(source)
            is_question = bool(question) and first_line(source) == first_line(question)
            if is_question:  # Its own pictures and lines are no answer.
                lines = [line for line in source.split("\n") if line.strip() not in asked]
                source = "\n".join(line for line in lines if "data:image/" not in line)
                current, is_code = part_id, False
            if marker:
                current, source, is_code = marker[1].lower(), _ANSWER.sub("", source), False
            elif _cell_id(cell).startswith("answer-"):
                current, is_code = _cell_id(cell).removeprefix("answer-"), False
            elif not is_question and first_line(source) in (ahead if is_code else given):
                current = None
                ahead.discard(first_line(source))  # Code that begins so again is a student's copy.
            if current and current.lower() == part_id.lower():
                text = source.replace(PLACEHOLDER, "").strip()
                texts.append(f"```\n{text}\n```" if is_code and text else text)
                if not is_question:
                    figures += _figures(cell)
            if part_id in _FIGURE.findall(source):
                drawn += _figures(cell)
        text = "\n\n".join(filter(None, dict.fromkeys(texts)))
        return Answer(text, tuple(dict.fromkeys(drawn + figures)) if text or figures else ())

    def printed(self) -> str:
        """All that its cells printed, in the order last run."""
        cells = sorted(self._code, key=_when_run)
        outputs = [_dicts(cell.get("outputs")) for cell in cells]
        return "\n".join("".join(_joined(out.get("text")) for out in each) for each in outputs)


def first_line(source: str) -> str:
    return source.strip().partition("\n")[0].strip()


@functools.lru_cache(maxsize=4096)  # A class shares most of its cells.
def _readable_statements(source: str) -> list[Statement]:
    try:
        return statements(source)
    except SyntaxError:
        return []


def _figures(cell: Mapping[str, Any]) -> list[Figure]:
    attached = cell.get("attachments")
    bundles = [output.get("data") for output in _dicts(cell.get("outputs"))]
    bundles += list(attached.values()) if isinstance(attached, Mapping) else []
    # Colab pastes a picture into the text itself.
    pasted = re.findall(r"data:(image/\w+);base64,([\w+/=]+)", _source(cell))
    figures = []
    for bundle in _dicts([*bundles, *({mime: data} for mime, data in pasted)]):
        if mime := next((mime for mime in _PICTURES if mime in bundle), None):
            with contextlib.suppress(ValueError):
                figures.append(Figure(mime, base64.b64decode(_joined(bundle[mime]))))
    return figures


def _when_run(cell: Mapping[str, Any]) -> int:
    count = cell.get("execution_count")
    return count if isinstance(count, int) else 0


def _cell_id(cell: Mapping[str, Any]) -> str:
    metadata = cell.get("metadata")  # where Colab keeps it
    return str(cell.get("id") or (isinstance(metadata, Mapping) and metadata.get("id")) or "")


def _source(cell: Mapping[str, Any]) -> str:
    return _joined(cell.get("source")).replace("\r\n", "\n")


def _joined(text: Any) -> str:
    lines = text if isinstance(text, list) else [text]
    return "".join(line for line in lines if isinstance(line, str))


def _dicts(items: Any) -> list[Mapping[str, Any]]:
    return [each for each in items if isinstance(each, Mapping)] if isinstance(items, list) else []
