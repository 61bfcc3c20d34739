"""CSV files that have been, or will be, in a spreadsheet."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from oatlab.cells import KEPT_AS_TEXT, filled_rows, plain, visible
from oatlab.files import decode, write_text
from oatlab.messages import UserError

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r']")
# What a spreadsheet would turn into a number or a date, and save as something else.
_FRAGILE = re.compile(
    r"0\d+|\d{12,}|\d+[-/.,:e][-/.,:+\d]+|true|false"
    r"|\d*[- ]?(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)[- ]?\d*",
    re.IGNORECASE,
)


class Sheet(NamedTuple):
    headings: list[str]
    rows: dict[int, list[str]]  # by line, each as long as the headings at least
    separator: str


def read(path: Path, is_heading: Callable[[str], bool], expected: str) -> Sheet:
    """The table under the row with the most known headings, whatever the separator."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}).") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path} is a workbook. Save it as CSV UTF-8.")
    text = decode(data, path.name, [])
    candidates = [
        (sum(is_heading(plain(cell)) for cell in cells), -line, separator)
        for separator in ",;\t|"
        for line, cells in itertools.islice(filled_rows(text[:20_000], path, separator, clean), 20)
    ]
    known, minus_line, separator = max(candidates, key=lambda each: each[:2], default=(0, 0, ""))
    if not known:
        raise UserError(f"{path} has no row of headings. It needs {expected}.")
    rows = dict(filled_rows(text, path, separator, clean))
    headings = rows[-minus_line]
    below = {
        line: cells + [""] * (len(headings) - len(cells))
        for line, cells in rows.items()
        if line > -minus_line and cells != headings
    }
    # An open quotation mark would swallow the rows below it.
    if spanning := [line for line, cells in below.items() if "\n" in "".join(cells)]:
        try:
            list(csv.reader(io.StringIO(text, newline=None), delimiter=separator, strict=True))
        except csv.Error:
            lines = " or ".join(map(str, spanning[-3:]))
            raise UserError(f"{path}, line {lines}: a quotation mark is not closed.") from None
    return Sheet(headings, below, separator)


def write(path: Path, rows: Iterable[Sequence[str | float]], separator: str = ",") -> None:
    """Write numbers as numbers, and text so that no spreadsheet runs it as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    for row in rows:
        writer.writerow(_as_text(cell) if isinstance(cell, str) else number(cell) for cell in row)
    content = text.getvalue()
    # Without the mark, Excel takes UTF-8 for a local encoding.
    content = content if content.isascii() else "\ufeff" + content
    try:
        if not path.exists() or path.read_bytes() != content.encode():
            write_text(path, content)
    except PermissionError:
        raise UserError(
            f"{path} cannot be written. If it is open, close it and run this again."
        ) from None


class Exact(str):
    """An id that must come back from a spreadsheet as it went in."""


def number(value: float) -> str:
    return f"{value:.4f}".rstrip("0").rstrip(".")


def _as_text(cell: str) -> str:
    risky = _FORMULA.match(cell) or (isinstance(cell, Exact) and _FRAGILE.fullmatch(cell))
    # A spreadsheet that splits at semicolons would start a new cell after one.
    cell = re.sub(r"(?<=[;\t])(?='*[=+\-@])", "'", cell)
    return "'" + cell if risky else cell


def clean(cell: str) -> str:
    cell = visible(cell)
    if match := KEPT_AS_TEXT.fullmatch(cell):
        return match[1]
    cell = re.sub(r"(?<=[;\t])'(?='*[=+\-@])", "", cell)
    bare = cell.removeprefix("'")
    return bare if _FORMULA.match(bare) or bare[:1].isdigit() or _FRAGILE.fullmatch(bare) else cell
