"""The cells of a CSV file, however a spreadsheet or an editor saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from oatlab.messages import UserError

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x1a\0"))


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def parse(text: str, name: str, names_an_image: Callable[[str], bool]) -> list[Row]:
    """The rows that are not blank. The separator is the one that sets most image names apart."""

    def score(separator: str) -> int:
        rows = _rows(text[:200_000], name, separator)
        return sum(len(row.cells) > 1 and any(map(names_an_image, row.cells)) for row in rows)

    return _rows(text, name, max(",;\t| ", key=score))


def _rows(text: str, name: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            row = Row(line, [_clean(cell) for cell in cells])
            rows += [row] if any(row.cells) else []
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{name}, line {line}: {error}. Is a quotation mark unclosed?") from None
    return rows


def _clean(cell: str) -> str:
    cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE).replace("\xa0", " ").strip()
    # Spreadsheets keep 007 as text by writing ="007".
    return match[1] if (match := re.fullmatch(r'="(.*)"', cell)) else cell
