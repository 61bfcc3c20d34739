"""Every file in a folder or zip of submissions. Nothing is unpacked, so no path can escape."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from oatlab.archives import ExpansionLimit, Member, walk, walk_zip
from oatlab.messages import UserError

MAX_NOTEBOOK_BYTES = 200 * 10**6
MAX_DEPTH = 3  # of zips inside zips
# Browsers and Windows add the last two endings to a downloaded notebook.
NOTEBOOK = re.compile(r"\.ipynb(\.json|\.txt)?$", re.IGNORECASE)
_RECEIPT = re.compile(r"(submission_metadata\.yml|_attempt_[\d-]+\.txt)$")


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
