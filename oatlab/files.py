"""Atomic writes, which keep the previous version after a crash or a full disk; reading text."""

import contextlib
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from oatlab.messages import UserError

# Given every encoding to choose from, the library misreads short files.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1251"]


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A hidden path to build a file or folder at. It is renamed to `path` once it is complete."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        rename(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        if partial.is_file():
            partial.unlink()


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename: a reader sees the old file or the new, never a part."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def rename(source: Path, target: Path) -> None:
    # Windows refuses while anything has either of them open, such as a virus scanner.
    for wait in (0.05, 0.2, 1, 3):
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(wait)
    return os.replace(source, target)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8"))


def decode(data: bytes, name: str, notes: list[str]) -> str:
    """A text file, however a spreadsheet or an editor saved it. A guess is added to `notes`."""
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    # The library ranks by how tidy the text looks, which puts UTF-8 with emoji or Chinese last.
    match = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if match is None:
        raise UserError(f"{name} cannot be read as text. Save it as UTF-8.")
    if not match.encoding.startswith("utf"):
        notes.append(f"{name} was read as {match.encoding}. If names look wrong, save it as UTF-8.")
    return str(match)


def is_web_page(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doc", b"<html", b"<?xml"))
