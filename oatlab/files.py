"""Writing files so that a crash or a full disk leaves the previous version whole; reading text."""

import codecs
import contextlib
import os
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename: a reader sees the old file or the new, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(new: Path, old: Path) -> None:
    # Windows refuses while anything has the old file open, such as a virus scanner.
    for wait in (0.05, 0.2, 1, 3):
        try:
            return os.replace(new, old)
        except PermissionError:
            time.sleep(wait)
    return os.replace(new, old)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8"))


def decode(data: bytes, name: str, notes: list[str]) -> str:
    """A text file, however a spreadsheet or an editor saved it. A guess is added to `notes`."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if data[:200].count(0) > len(data[:200]) // 4:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        notes.append(f"{name} is not UTF-8, so it was read as Windows-1252. Check the names in it.")
        return data.decode("cp1252", "replace")


def name_in_zip(info: zipfile.ZipInfo) -> str:
    if not info.flag_bits & 0x800:
        # macOS writes UTF-8 names without setting the flag that says so.
        with contextlib.suppress(UnicodeError):
            return info.filename.encode("cp437").decode("utf-8")
    return info.filename
