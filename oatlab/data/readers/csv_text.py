"""The rows of a CSV file that lists images."""

from collections.abc import Callable
from typing import NamedTuple

from oatlab.cells import KEPT_AS_TEXT, filled_rows, visible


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
    return [Row(*row) for row in filled_rows(text, name, separator, _clean)]


def _clean(cell: str) -> str:
    cell = visible(cell)
    return match[1] if (match := KEPT_AS_TEXT.fullmatch(cell)) else cell
