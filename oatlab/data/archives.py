"""One way to walk the files of a folder, a zip or a tar. Nothing is ever unpacked to disk."""

import contextlib
import gzip
import hashlib
import lzma
import marshal
import os
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, NamedTuple

from oatlab.data.folders import cache_folder
from oatlab.data.limits import check_expansion
from oatlab.files import name_in_zip
from oatlab.messages import UserError

_LITTER = {"__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}
_LITTER |= {"$recycle.bin", "system volume information", "@eadir"}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError)


class Member(NamedTuple):
    """A file in a source. Open it before the walk moves on: a tar is read in one pass."""

    name: str  # relative, with forward slashes
    size: int
    open: Callable[[], IO[bytes]]
    path: str = ""  # where it is, if it is not inside an archive

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()


def looks_packed(head: bytes) -> bool:
    packed = (b"PK\x03\x04", b"PK\x05\x06", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
    return head.startswith(packed) or head[257:262] == b"ustar"


def walk(path: Path) -> Iterator[Member]:
    """Every file but system litter. A tar among them, as in ImageNet, counts as a folder."""
    with reporting_damage(path):
        for member in _walk(path):
            if member.name.lower().endswith(".tar") and member.path != str(path):
                with member.open() as file, tarfile.open(fileobj=file, mode="r:") as inner:
                    yield from _walk_tar(inner, member.name, member.size, member.name[:-4] + "/")
            else:
                yield member


@contextlib.contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        reason = str(error).splitlines()[0].rstrip(":") if str(error) else "it ends early"
        raise UserError(
            f"{path.name} is damaged, cut short, or not a zip or tar archive ({reason}). "
            "Download or copy it again."
        ) from None


def stamp(path: Path) -> str:
    """Changes when a file of the source is added, removed, renamed or rewritten."""
    if not path.is_dir():
        info = path.stat()
        return f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}"
    digest = hashlib.sha256()
    for _, prefix, files in _scan(str(path), "", ()):
        digest.update(marshal.dumps((prefix, files), 2))  # several times as quick as formatting
    return digest.hexdigest()


def _walk(path: Path) -> Iterator[Member]:
    if path.is_dir():
        for folder, prefix, files in _scan(str(path), "", ()):
            for name, size, *_ in files:
                place = os.path.join(folder, name)
                yield Member(_tidy(prefix + name), size, partial(_open_file, place), place)
        return
    with path.open("rb") as file:
        head = file.read(262)
    size = path.stat().st_size
    # The pixels of a raw file can begin with any bytes at all.
    if not looks_packed(head) or path.suffix == ".bin":
        yield Member(path.name, size, partial(_open_file, str(path)), str(path))
    elif head.startswith(b"PK"):
        yield from _walk_zip(path)
    else:
        with tarfile.open(path) as archive:
            yield from _walk_tar(archive, path.name, size, "")


def _open_file(path: str) -> IO[bytes]:
    return open(path, "rb")


def _scan(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[tuple[str, str, list]]:
    """Each folder, its name in the source, and its files' names, sizes and times."""
    real = os.path.realpath(folder)
    # Neither a link back to a parent nor the kit's own cache is part of a source.
    if real in above or (above and real == os.path.realpath(cache_folder())):
        return
    files, folders = [], []
    with contextlib.ExitStack() as stack:
        handle: Any = folder
        if os.scandir in os.supports_fd:  # spares the system a walk down the path for every file
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
        for entry in stack.enter_context(os.scandir(handle)):
            if _is_litter(entry.name):
                continue
            if entry.is_file():
                info = entry.stat()
                files.append((entry.name, info.st_size, info.st_mtime_ns, info.st_ctime_ns))
            elif entry.is_dir():
                folders.append(entry.name)
    yield folder, prefix, sorted(files, key=itemgetter(0))
    for name in sorted(folders):
        yield from _scan(os.path.join(folder, name), f"{prefix}{name}/", (*above, real))


def _walk_zip(path: Path) -> Iterator[Member]:
    with zipfile.ZipFile(path) as archive:
        infos = archive.infolist()
        check_expansion(path.name, path.stat().st_size, sum(info.file_size for info in infos))
        for info in infos:
            name = name_in_zip(info)
            if name.endswith(("/", "\\")) or _has_litter(name := _tidy(name)):
                continue
            if info.flag_bits & 0x1 or info.compress_type not in (0, 8, 12, 14):
                raise UserError(
                    f"{path.name} has a password, or a compression that Python cannot read. "
                    "Unpack it yourself and load the folder."
                )
            yield Member(name, info.file_size, partial(archive.open, info))


def _walk_tar(archive: Any, title: str, packed: int, prefix: str) -> Iterator[Member]:
    unpacked = 0
    while (info := archive.next()) is not None:
        archive.members.clear()  # tarfile would keep a record of every file that it has passed
        unpacked += info.size + tarfile.BLOCKSIZE
        check_expansion(title, packed, unpacked)
        name = _tidy(prefix + info.name)
        if info.isdir() or _has_litter(name):
            continue
        if info.isfile():
            yield Member(name, info.size, partial(archive.extractfile, info))
        else:
            yield Member(name, 0, _refuse_link)
    # tarfile takes a file that stops between two members for a whole one. Reading on to the end
    # also makes gzip verify its checksum.
    marked = archive.fileobj.tell() == archive.offset + tarfile.BLOCKSIZE
    if not marked or any(archive.fileobj.read(2**20)[: tarfile.BLOCKSIZE]):
        raise EOFError("its end marker is missing")


def _refuse_link() -> IO[bytes]:
    raise OSError("a link in an archive is not followed")


def _tidy(name: str) -> str:
    # macOS spells é as two characters, and everyone else as one.
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    tidy = "/".join(part for part in parts if part not in ("", ".", ".."))
    return tidy.encode("utf-8", "backslashreplace").decode("utf-8")


def _is_litter(part: str) -> bool:
    return part.startswith((".", "~$")) or part.lower() in _LITTER


def _has_litter(name: str) -> bool:
    return any(map(_is_litter, name.split("/")))
