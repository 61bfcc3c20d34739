"""marks.csv: the marks and comments that the instructor enters. No run ever drops one."""

import hashlib
import re
import unicodedata
from pathlib import Path

from oatlab.cells import plain
from oatlab.course.grading import sheets
from oatlab.course.grading.roster import id_key
from oatlab.course.grading.work import Work
from oatlab.course.marking import Answer, Scheme
from oatlab.course.markup import Part
from oatlab.messages import UserError

VERSION = 1
FILE = "marks.csv"
COLUMNS = ("question", "student", "name", "out of", "mark", "comment", "note", "answer", "version")
CHANGED = "The answer changed after it was marked. Check the mark, then empty the answer column."
ORPHAN = "Not counted: there is no such student or question now."
_HEADINGS = {plain(column): column for column in COLUMNS} | {
    **dict.fromkeys(("marks", "points", "score", "grade"), "mark"),
    **dict.fromkeys(("comments", "feedback"), "comment"),
}

MarkRow = dict[str, str]  # as typed, with any columns that the instructor has added


def fingerprint(work: Work, part_id: str) -> str:
    """Tells whether a mark was given to this very answer, in this file."""
    answer = work.answers.get(part_id, Answer("", ()))
    content = b"".join([answer.text.encode(), *(figure.data for figure in answer.figures)])
    file = work.file.encode()
    return f"x{hashlib.sha256(content).hexdigest()[:8]}-{hashlib.sha256(file).hexdigest()[:8]}"


class Marks:
    def __init__(self, out: Path, scheme: Scheme) -> None:
        self.path, self.parts = out / FILE, {part.id: part for part in scheme.parts}
        self.rows: dict[tuple[str, str], MarkRow] = {}  # by question and student
        self.columns, self.separator = list(COLUMNS), ","
        if self.path.exists():
            self.rows, self.columns, self.separator = self._read(self.path)

    def take(self, path: Path, works: list[Work]) -> str:
        """Add the marks of another file, such as a page's download. Returns what was done."""
        students = {id_key(work.student.id) for work in works}
        rows = {key: row for key, row in self._read(path)[0].items() if _is_filled(row)}
        replaced = []
        for key, row in rows.items():
            if key[0] not in self.parts or key[1] not in students:
                raise UserError(
                    f"{path} has a mark for {row['student']} on {row['question']}, and this class "
                    "and assignment have no such student or question. Correct or delete that row."
                )
            old = self.rows.setdefault(key, dict.fromkeys(COLUMNS, ""))
            if old["mark"] and row["mark"] not in ("", old["mark"]):
                replaced.append(f"{row['student']}, {key[0]}: {old['mark']} by {row['mark']}")
            old.update({column: row[column] for column in COLUMNS if row[column]})
            if row["mark"]:
                old["answer"] = row["answer"]
            if row["mark"] and row["answer"]:  # from a page, where a comment may be cleared
                old["comment"] = row["comment"]
        report = f"Rows taken from {path.name}: {len(rows)}."
        return report + (f" Replaced {'; '.join(replaced)}." if replaced else "")

    def merge(self, works: list[Work]) -> None:
        """Give the works their marks, and every answer a row."""
        self._follow_renamed(works)
        old, self.rows = self.rows, {}
        for part in self.parts.values():
            for work in works:
                key = part.id, id_key(work.student.id)
                row = old.pop(key, None) or dict.fromkeys(COLUMNS, "")
                if part.id in work.answers or _is_filled(row):
                    self.rows[key] = _apply(row, work, part)
        self.rows |= {key: row | {"note": ORPHAN} for key, row in old.items() if _is_filled(row)}

    def noted(self, note: str) -> list[str]:
        rows = [row for row in self.rows.values() if row["note"] == note]
        return [f"{row['student']} ({row['question']})" for row in rows]

    def save(self) -> None:
        rows = [row | {"student": sheets.Exact(row["student"])} for row in self.rows.values()]
        cells = [[row.get(column, "") for column in self.columns] for row in rows]
        sheets.write(self.path, [self.columns, *cells], self.separator)

    def _follow_renamed(self, works: list[Work]) -> None:
        """Giving a roster changes the ids. A mark stays with the answer that it was given to."""
        students = {id_key(work.student.id) for work in works}
        strays = [key for key, row in self.rows.items() if key[1] not in students and row["answer"]]
        for question, student in strays:
            row = self.rows[question, student]
            for work in works:
                key = question, id_key(work.student.id)
                is_free = key not in self.rows or not _is_filled(self.rows[key])
                if is_free and row["answer"] == fingerprint(work, question):
                    self.rows[key] = self.rows.pop((question, student))
                    break

    def _read(self, path: Path) -> tuple[dict[tuple[str, str], MarkRow], list[str], str]:
        expected = 'columns headed "question", "student" and "mark"'
        sheet = sheets.read(path, _HEADINGS.__contains__, expected)
        columns = _columns(sheet)
        if not {"question", "student", "mark"} <= set(columns):
            raise UserError(f"{path} needs {expected}.")
        questions = {plain(name): name for name in self.parts}
        rows: dict[tuple[str, str], MarkRow] = {}
        for line, cells in sheet.rows.items():
            row = dict.fromkeys(COLUMNS, "") | dict(zip(columns, cells, strict=False))
            question = row["question"]
            if question not in self.parts:
                question = questions.get(plain(question), question)
            key = question, id_key(row["student"])
            try:
                if row["version"] and _number(row["version"]) != VERSION:
                    raise ValueError(
                        f"the version is {row['version']}, and this kit reads {VERSION}. Have the "
                        "cells moved? A comment with a comma in it needs quotation marks"
                    )
                if key[0] in self.parts:
                    _points(row["mark"], self.parts[key[0]])
                first = rows.setdefault(key, row)
                if not _is_filled(first):
                    rows[key] = row
                elif _is_filled(row) and any(first[c] != row[c] for c in ("mark", "comment")):
                    raise ValueError(f"{row['student']} has two rows for {key[0]}. Delete one")
            except ValueError as error:
                raise UserError(f"{path}, line {line}: {error}.") from None
        return rows, columns + [c for c in COLUMNS if c not in columns], sheet.separator


def _columns(sheet: sheets.Sheet) -> list[str]:
    """A name of its own for every column that holds anything."""
    keys = list(map(plain, sheet.headings))
    rows = [sheet.headings, *sheet.rows.values()]
    width = max(place for row in rows for place, cell in enumerate(row, 1) if cell)
    columns: list[str] = []
    for place, heading in enumerate((sheet.headings + [""] * width)[:width], 1):
        name = _HEADINGS.get(plain(heading), heading)
        if plain(name) != plain(heading) and plain(name) in keys:
            name = heading  # "Grade" beside "mark" is a column of the instructor's own
        columns.append(name if name and name not in columns else f"{heading or 'column'} {place}")
    return columns


def _apply(row: MarkRow, work: Work, part: Part) -> MarkRow:
    answer = fingerprint(work, part.id) if part.kind == "written" else ""
    changed = row["mark"] and row["answer"][:9] not in ("", answer[:9])
    if changed:
        work.remarks.setdefault("Changed since it was marked", []).append(part.id)
    work.entered[part.id] = _points(row["mark"], part), row["comment"]
    return row | {
        "question": part.id,
        "student": work.student.id,
        "name": work.student.name,
        "out of": sheets.number(part.points),
        "note": CHANGED if changed else "",
        "answer": row["answer"] if changed else answer,
        "version": str(VERSION),
    }


def _points(typed: str, part: Part) -> float | None:
    """4.5, 4,5 and 4.5/6 are the same mark."""
    if not typed:
        return None
    top, slash, bottom = typed.partition("/")
    points = _number(top)
    if points is None or points > part.points or (slash and _number(bottom) != part.points):
        raise ValueError(f"{typed!r} is no mark for {part.id}. Give 0 to {part.points:g}")
    return points


def _number(text: str) -> float | None:
    text = unicodedata.normalize("NFKC", text).strip().replace(",", ".")
    return float(text) if re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) else None


def _is_filled(row: MarkRow) -> bool:
    ours = set(COLUMNS) - {"mark", "comment"}
    return any(cell for column, cell in row.items() if column not in ours)
