"""Every file in a folder or zip of submissions. Nothing is unpacked, so no path can escape."""

import contextlib
import io
import os
import re
import time
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from oatlab.files import name_in_zip
from oatlab.messages import UserError

MAX_BYTES = 200 * 10**6  # of a notebook, or of all that a student's zip holds
MAX_DEPTH = 3  # of zips inside zips
# Browsers and Windows add the last two endings to a downloaded notebook.
NOTEBOOK = re.compile(r"\.ipynb(\.json|\.txt)?$", re.IGNORECASE)
_LITTER = re.compile(r"\.[^.].*|~\$.*|__macosx|__pycache__|thumbs\.db|desktop\.ini", re.IGNORECASE)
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
    if source.is_dir():
        yield from _in_folder(source, skip)
    elif NOTEBOOK.search(source.name):
        yield from _in_file((source.name,), 0, partial(_open, source), _Allowance(), 0)
    else:
        try:
            archive = zipfile.ZipFile(source)
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise UserError(
                f"{source.name} is not a zip, or is cut short. Download it again, or unpack it "
                "and name the folder."
            ) from None
        yield from _in_zip(archive, (), None, 0)


class _Allowance:
    """What one file may unpack to, so that a zip bomb costs no more than a large notebook."""

    def __init__(self) -> None:
        self.left = MAX_BYTES

    def read(self, opener: Callable[[], IO[bytes]]) -> bytes:
        with opener() as file:
            data = file.read(max(self.left, 0) + 1)
        self.left -= len(data)
        if self.left < 0:
            raise OSError(f"over {MAX_BYTES / 1e6:.0f} MB")
        return data


def _in_folder(root: Path, skip: Path | None) -> Iterator[Upload]:
    skipped = skip.resolve() if skip else None
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if not _LITTER.fullmatch(name) and Path(folder, name).resolve() != skipped
        )
        for file in (Path(folder, name) for name in sorted(files)):
            if not (path := _tidy(file.relative_to(root).as_posix())):
                continue
            if not file.is_file():
                yield Upload(path, fault="not a plain file")
            elif file.suffix.lower() == ".zip" and _is_plausible_zip(file):
                # It may be the LMS's whole download, which is larger than one student's allowance.
                yield from _in_zip(zipfile.ZipFile(file), path, None, 0)
            else:
                opener = partial(_open, file)
                yield from _in_file(path, file.stat().st_mtime, opener, _Allowance(), 0)


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _is_plausible_zip(file: Path) -> bool:
    with contextlib.suppress(Exception), zipfile.ZipFile(file) as archive:
        return sum(info.file_size for info in archive.infolist()) < 200 * file.stat().st_size
    return False


def _in_zip(
    archive: zipfile.ZipFile, above: tuple[str, ...], shared: _Allowance | None, depth: int
) -> Iterator[Upload]:
    with archive:
        for info in sorted(archive.infolist(), key=lambda info: info.filename):
            name = name_in_zip(info)
            if name.endswith(("/", "\\")) or not (path := _tidy(name)):
                continue
            modified = time.mktime((*info.date_time, 0, 0, -1))
            opener = partial(archive.open, info)
            yield from _in_file((*above, *path), modified, opener, shared or _Allowance(), depth)


def _in_file(
    path: tuple[str, ...],
    modified: float,
    opener: Callable[[], IO[bytes]],
    allowance: _Allowance,
    depth: int,
) -> Iterator[Upload]:
    try:
        if NOTEBOOK.search(path[-1]) or _RECEIPT.search(path[-1]):
            yield Upload(path, modified, allowance.read(opener))
        elif not path[-1].lower().endswith(".zip"):
            yield Upload(path, modified)
        elif depth == MAX_DEPTH:
            yield Upload(path, fault="too many zips inside one another")
        else:
            archive = zipfile.ZipFile(io.BytesIO(allowance.read(opener)))
            inside = list(_in_zip(archive, path, allowance, depth + 1))
            yield from inside or [Upload(path, fault="an empty zip")]
    except Exception as error:  # zipfile raises a dozen kinds, and none may stop the batch
        yield Upload(path, fault="has a password" if "password" in str(error) else str(error))


def _tidy(name: str) -> tuple[str, ...]:
    """The parts of a path, or none if it is the system's litter."""
    name = unicodedata.normalize("NFC", name.encode("utf-8", "replace").decode("utf-8"))
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return () if any(map(_LITTER.fullmatch, parts)) else tuple(parts)
