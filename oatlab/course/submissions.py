"""Finding a student's work in their notebook, without running any of it.

Cells may have been added, moved, copied or stripped of their metadata. So code is found by its
function's name, and a written answer by the line "Your answer (id)".
"""

import base64
import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oatlab.course.definitions import Statement, needed, statements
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
    printed: str = ""  # by its cells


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

    def statements(self, name: str = "", given: Sequence[Statement] = ()) -> list[Statement]:
        """Its code and the handout's, for `needed`, in which a later definition overrides another.

        Cells that never ran come first, and then `given`, which puts back a deleted cell. Next is
        what ran after the check of `name`: reusing a name later cannot undo a passed check. Last
        are the cells up to the check, in the order in which they ran.
        """
        cells = sorted(self._code, key=_when_run)
        sources = list(map(_source, cells))
        skipped = sum(not _when_run(cell) for cell in cells) if any(map(_when_run, cells)) else 0
        checked = skipped
        for place, cell in enumerate(cells[skipped:], skipped + 1):
            if name and _checks(cell, name):
                checked = place
        before = sources[skipped:checked]
        defining = self.cell_defining(name) if name else ""
        if defining and defining not in before:  # written after the check, or in a text cell
            before.append(defining)
        # A later cell of the handout must not displace a student's helper of the same name.
        after = [each for each in _readable_statements(*sources[checked:]) if each not in given]
        never_run = _readable_statements(*sources[:skipped])
        return [*never_run, *given, *after, *_readable_statements(*before)]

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

    def code_answer(self, name: str) -> Answer:
        """The cell that defines `name`, what it uses from other cells, and what its check said."""
        source, used = self.cell_defining(name), []
        with contextlib.suppress(RecursionError):
            used = needed([name], self.statements(name))
        if not source and all(each.is_stub for each in used if name in each.binds):
            return Answer("", ())
        helpers = "\n\n".join(s.code for s in used if s not in _readable_statements(source))
        text = "\n\nIt uses:\n\n".join(map(_fenced, filter(None, (source, helpers))))
        cells = [cell for cell in self._code if _source(cell) == source or _checks(cell, name)]
        return Answer(text, (), _printed(cells))

    def cell_by_cell(self) -> list[Answer]:
        """The notebook in the form that the pages show."""
        shown = []
        for cell in self.cells:
            source = _source(cell)
            if cell.get("cell_type") == "code":
                source = _fenced(re.sub(r"[\w+/=]{500,}", "…", source))  # the packed checks
            shown.append(Answer(source, tuple(_figures(cell)), _printed([cell])))
        return shown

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

        `given` has the first lines of the handout's cells. A figure that the handout's code
        drew goes with an answer, but is none by itself.
        """
        texts, figures, drawn, shown = [], [], [], []
        current = None
        ahead, asked = set(given), set(map(str.strip, question.splitlines()))
        for cell in self.cells:
            source, is_code = _source(cell), cell.get("cell_type") == "code"
            marker = _ANSWER.search(source)
            is_question = bool(question) and first_line(source) == first_line(question)
            if is_question:  # The question's pictures and lines are not an answer.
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
                    shown.append(cell)
            if part_id in _FIGURE.findall(source):
                drawn += _figures(cell)
                shown += [] if cell in shown else [cell]
        text = "\n\n".join(filter(None, dict.fromkeys(texts)))
        pictures = tuple(dict.fromkeys(drawn + figures)) if text or figures else ()
        return Answer(text, pictures, _printed(shown))

    def printed(self) -> str:
        """All that its cells printed, in the order last run."""
        cells = sorted(self._code, key=_when_run)
        outputs = [_dicts(cell.get("outputs")) for cell in cells]
        return "\n".join("".join(_joined(out.get("text")) for out in each) for each in outputs)


def first_line(source: str) -> str:
    return source.strip().partition("\n")[0].strip()


def _readable_statements(*sources: str) -> list[Statement]:
    found = []
    for source in sources:
        with contextlib.suppress(SyntaxError):
            found += statements(source)
    return found


def _checks(cell: Mapping[str, Any], name: str) -> bool:
    return bool(re.search(rf"^check\(.{name}\b", _source(cell), re.M))


def _fenced(code: str) -> str:
    return f"````python\n{code}\n````"


def _printed(cells: list[Mapping[str, Any]]) -> str:
    """Their text output: prints, the value of a last line, and errors."""
    texts = []
    for output in (output for cell in cells for output in _dicts(cell.get("outputs"))):
        texts.append(_joined(output.get("text")))
        if "ename" in output:
            texts.append(f"{output['ename']}: {output.get('evalue')}\n")
        for data in _dicts([output.get("data")]):
            if not data.keys() & set(_PICTURES):
                texts.append(_joined(data.get("text/plain")) + "\n")
    return "".join(texts).strip("\n").encode(errors="replace").decode()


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
