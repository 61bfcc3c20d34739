"""Finding a student's work in their notebook, without running any of it.

Cells may have been added, moved, copied or stripped of their metadata. So code is found by its
function's name, and a written answer by the line "Your answer (id)".
"""

import base64
import binascii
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

    def statements(self) -> list[Statement]:
        """Its code, in the order last run if that is known. Broken cells are passed over."""
        found = []
        for cell in sorted(self._code, key=_when_run):
            try:
                found += statements(_source(cell))
            except SyntaxError:
                continue
        return found

    def syntax_error(self, name: str) -> str:
        """What is wrong with a cell that was meant to define `name`, or ""."""
        for source in map(_source, self._code):
            try:
                if re.search(rf"\bdef +{name}\b", source):
                    statements(source)
            except SyntaxError as error:
                return f"The cell that defines {name} has a syntax error: {error}."
        return ""

    def answer(self, part_id: str, given: Collection[str]) -> Answer:
        """The answer's cell and the cells added below it. `given` has the handout's first lines."""
        texts, figures = [], []
        current = None
        ahead = set(given)
        for cell in self.cells:
            source, is_code = _source(cell), cell.get("cell_type") == "code"
            marker = _ANSWER.search(source)
            if marker:
                current, source = marker[1], _ANSWER.sub("", source)
            elif _cell_id(cell).startswith("answer-"):
                current = _cell_id(cell).removeprefix("answer-")
            elif first_line(source) in (ahead if is_code else given):
                current = None
                ahead.discard(first_line(source))  # Code that begins so again is a student's copy.
            if current == part_id:
                text = source.replace(PLACEHOLDER, "").strip()
                texts.append(f"```\n{text}\n```" if is_code and text else text)
            if current == part_id or part_id in _FIGURE.findall(source):
                figures += _figures(cell)
        text = "\n\n".join(filter(None, dict.fromkeys(texts)))
        return Answer(text, tuple(dict.fromkeys(figures)))

    def printed(self) -> str:
        """All that its cells printed, in the order last run."""
        cells = sorted(self._code, key=_when_run)
        outputs = [_dicts(cell.get("outputs")) for cell in cells]
        return "\n".join("".join(_joined(out.get("text")) for out in each) for each in outputs)


def first_line(source: str) -> str:
    return source.strip().partition("\n")[0].strip()


def _figures(cell: Mapping[str, Any]) -> list[Figure]:
    attached = cell.get("attachments")
    bundles = [output.get("data") for output in _dicts(cell.get("outputs"))]
    bundles += list(attached.values()) if isinstance(attached, Mapping) else []
    # Colab pastes a picture into the text itself.
    pasted = re.findall(r"data:(image/\w+);base64,([\w+/=]+)", _source(cell))
    figures = []
    for bundle in _dicts([*bundles, *({mime: data} for mime, data in pasted)]):
        for mime in [mime for mime in _PICTURES if mime in bundle][:1]:
            try:
                figures.append(Figure(mime, base64.b64decode(_joined(bundle[mime]))))
            except (binascii.Error, ValueError):
                continue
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
