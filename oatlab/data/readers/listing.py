"""The first pass over a source: which files are images, of what sizes, and what the rest are."""

import contextlib
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from oatlab import archives
from oatlab.archives import MAX_FILE_BYTES, Member, is_archive
from oatlab.data import decoding
from oatlab.data.fitting import Options
from oatlab.data.folders import cache_folder
from oatlab.data.progress import progress

_HEAD = 4096  # bytes; enough for most images' headers
_MAGIC = {
    b"\x93NUMPY": "npy",
    b"MATLAB": "mat",
    b"PAR1": "parquet",
    **{bytes([0x80, protocol]): "pickle" for protocol in range(2, 6)},
}
_IMAGE_MAGIC = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"RIFF", b"GIF8")


@dataclass
class Listing:
    images: dict[str, int] = field(default_factory=dict)  # name -> bytes
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    others: dict[str, str] = field(default_factory=dict)  # name -> kind, or ""
    tables: dict[str, bytes] = field(default_factory=dict)  # name -> content of a CSV file

    def of_kind(self, *kinds: str) -> dict[str, str]:
        return {name: kind for name, kind in self.others.items() if kind in kinds}


def walk(path: Path) -> Iterator[Member]:
    """The files of a source. A tar among them, as in ImageNet, counts as a folder."""
    with archives.reporting_damage(path):
        for member in archives.walk(path, skip=cache_folder()):
            if member.name.lower().endswith(".tar") and member.path != str(path):
                for inner in archives.walk_tar(member):
                    yield inner._replace(name=f"{member.name[:-4]}/{inner.name}")
            else:
                yield member


def survey(path: Path, options: Options) -> Listing:
    listing = Listing()
    with decoding.own_limits():
        for member in progress("Listing", items=walk(path), unit=" files"):
            name = member.name
            named_as_image = name.lower().endswith(decoding.EXTENSIONS)
            if _is_table(name, options) and member.size <= MAX_FILE_BYTES:
                listing.tables[name], listing.others[name] = member.read(), ""
                continue
            head, size = (b"", None) if named_as_image and options.size else _sniff(member)
            if size:
                listing.sizes[size] += 1
            if size or named_as_image:
                listing.images[name] = member.size
            else:
                listing.others[name] = _kind(name, head)
    return listing


def is_web_page(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doc", b"<html", b"<?xml"))


def _is_table(name: str, options: Options) -> bool:
    if options.table:
        return name == options.table
    return options.labels and name.lower().endswith((".csv", ".tsv", "labels.txt"))


def _sniff(member: Member) -> tuple[bytes, tuple[int, int] | None]:
    """A file's first bytes, and its size if it is an image. What is wrong with it is said later."""
    with contextlib.suppress(OSError), member.open() as file:
        # Pillow gets a copy because it seeks, and a step back in a .tar.gz unpacks it all again.
        head = file.read(_HEAD)
        size = _image_size(head)
        could_be = head.startswith(_IMAGE_MAGIC) or head[4:8] == b"ftyp"
        if not size and could_be and member.size <= MAX_FILE_BYTES:
            size = _image_size(head + file.read())
        return head, size
    return b"", None


def _image_size(data: bytes) -> tuple[int, int] | None:
    with contextlib.suppress(Exception):
        return decoding.upright_size(decoding.open_image(io.BytesIO(data)))
    return None


def _kind(name: str, head: bytes) -> str:
    for magic, kind in _MAGIC.items():
        if head.startswith(magic):
            return kind
    if name.lower().endswith((".xlsx", ".xls", ".ods", ".numbers")):
        return "spreadsheet"
    if is_web_page(head):
        return "html"
    if name.lower().endswith((".pickle", ".pkl")):  # the oldest pickles have no magic number
        return "pickle"
    return "archive" if is_archive(head) else ""
