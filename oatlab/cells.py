"""The cells of a CSV file, however a spreadsheet or an editor saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator

from oatlab.messages import UserError

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x1a\0"))
# Spreadsheets keep 007 as text by writing ="007".
KEPT_AS_TEXT = re.compile(r'="(.*)"')


def plain(text: str) -> str:
    """Letters and digits alone, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def visible(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).translate(_INVISIBLE).replace("\xa0", " ").strip()


def filled_rows(
    text: str, name: object, separator: str, clean: Callable[[str], str]
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its first line."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(cleaned := [clean(cell) for cell in cells]):
                yield line, cleaned
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{name}, line {line}: {error}. Is a quotation mark unclosed?") from None
