"""A notebook from the bytes that a student handed in, or as much of it as is whole."""

import json
import re
from typing import Any

_CELL = re.compile(r'\{\s*"(?:attachments|cell_type|execution_count|id|metadata|source)"\s*:')
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON admits half a character, and UTF-8 does not
_KIT = re.compile(r"^KIT = ['\"][\w+/=]{1000,}['\"]$", re.MULTILINE)  # most of a handout's size
_MOST_TRIES = 5000


def read_cells(data: bytes) -> tuple[list[Any], str]:
    """The notebook's cells, and what is wrong with the file, if anything."""
    text = data.decode(json.detect_encoding(data), "replace")
    try:
        cells = json.loads(text, strict=False, object_hook=_mended)["cells"]
        if isinstance(cells, list) and cells:
            return cells, ""
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    if cells := _whole_cells(text):
        return cells, f"is damaged or cut short, so only its {len(cells)} whole cells were marked"
    if not text.strip():
        return [], "is empty"
    kind = "a PDF" if text.startswith("%PDF") else "a web page" if text.lstrip()[0] == "<" else ""
    return [], f"is {kind}, not a notebook" if kind else "is not a notebook with cells in it"


def _whole_cells(text: str) -> list[Any]:
    decoder, cells, position = json.JSONDecoder(strict=False, object_hook=_mended), [], 0
    for _ in range(_MOST_TRIES):
        if not (start := _CELL.search(text, position)):
            break
        position = start.end()
        try:
            cell, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if "cell_type" in cell:
            cells.append(cell)
            position = end
    return cells


def _mended(fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(source := fields.get("source"), str | list):
        lines = [source] if isinstance(source, str) else source
        text = "".join(line for line in lines if isinstance(line, str))
        fields["source"] = _SURROGATE.sub("\ufffd", _KIT.sub("", text))
    return fields
