"""Every file in a folder or zip of submissions. Nothing is unpacked, so no path can escape."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from oatlab.archives import ExpansionLimit, Member, walk, walk_zip
from oatlab.messages import UserError

MAX_NOTEBOOK_BYTES = 200 * 10**6
MAX_DEPTH = 3  # of zips inside zips
# Browsers and Windows add the last two endings to a downloaded notebook.
NOTEBOOK = re.compile(r"\.ipynb(\.json|\.txt)?$", re.IGNORECASE)
_RECEIPT = re.compile(r"(submission_metadata\.yml|_attempt_[\d-]+\.txt)$")
_CELL = re.compile(r'\{\s*"(?:attachments|cell_type|execution_count|id|metadata|source)"\s*:')
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON admits half a character, and UTF-8 does not
_KIT = re.compile(r"^KIT = ['\"][\w+/=]{1000,}['\"]$", re.MULTILINE)  # most of a handout's size
_MAX_TRIES = 5000


class Upload(NamedTuple):
    """A file. A zip counts as a folder, and only notebooks and the LMS's receipts are read."""

    path: tuple[str, ...]
    modified: float = 0
    data: bytes = b""
    fault: str = ""  # why it could not be read

    @property
    def label(self) -> str:
        return "/".join(self.path)

    @property
    def is_notebook(self) -> bool:
        return bool(NOTEBOOK.search(self.path[-1]))


def uploads(source: Path, skip: Path | None = None) -> Iterator[Upload]:
    """The files of `source`, which may also be one notebook. The folder `skip` is left out."""
    if not source.exists():
        raise UserError(f"{source} does not exist. Name the folder or zip of submissions.")
    for member in walk(source, skip):
        if member.path == str(source) and not NOTEBOOK.search(source.name):
            raise UserError(
                f"{source.name} is not a zip, or is cut short. Download it again, or unpack it "
                "and name the folder."
            )
        yield from _read(member, above=(), limit=None, depth=0)


def _read(
    member: Member, above: tuple[str, ...], limit: ExpansionLimit | None, depth: int
) -> Iterator[Upload]:
    path = (*above, *member.name.split("/"))
    try:
        if NOTEBOOK.search(member.name) or _RECEIPT.search(member.name):
            yield Upload(path, member.modified, member.read(MAX_NOTEBOOK_BYTES))
        elif not member.name.lower().endswith(".zip"):
            yield Upload(path, member.modified)
        elif depth == MAX_DEPTH:
            yield Upload(path, fault="too many zips inside one another")
        else:
            # The zips inside a student's zip share its limit. One on disk may be the whole class's.
            if not member.path:
                limit = limit or ExpansionLimit(member.name, member.size)
                depth += 1
            inside = [
                upload
                for inner in walk_zip(member, limit)
                for upload in _read(inner, path, limit, depth)
            ]
            yield from inside or [Upload(path, fault="an empty zip")]
    except Exception as error:  # zipfile raises a dozen kinds, and none may stop the batch
        yield Upload(path, fault="has a password" if "password" in str(error) else str(error))


def read_cells(upload: Upload) -> tuple[list[Any], str]:
    """The notebook's cells, and what is wrong with the file, if anything."""
    if upload.fault or not upload.is_notebook:
        return [], f"could not be read ({upload.fault})" if upload.fault else "is not a notebook"
    text = upload.data.decode(json.detect_encoding(upload.data), "replace")
    try:
        cells = json.loads(text, strict=False, object_hook=_clean_source)["cells"]
        if isinstance(cells, list) and cells:
            return cells, ""
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    if cells := _recover_cells(text):
        return cells, f"is damaged or cut short, so only its {len(cells)} intact cells were marked"
    if not text.strip():
        return [], "is empty"
    kind = "a PDF" if text.startswith("%PDF") else "a web page" if text.lstrip()[0] == "<" else ""
    return [], f"is {kind}, not a notebook" if kind else "is not a notebook with cells in it"


def _recover_cells(text: str) -> list[Any]:
    decoder, cells, position = json.JSONDecoder(strict=False, object_hook=_clean_source), [], 0
    for _ in range(_MAX_TRIES):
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


def _clean_source(fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(source := fields.get("source"), str | list):
        lines = [source] if isinstance(source, str) else source
        text = "".join(line for line in lines if isinstance(line, str))
        fields["source"] = _SURROGATE.sub("\ufffd", _KIT.sub("", text))
    return fields
