"""The first pass over a source: which files are images, of what sizes, and what the rest are."""

import posixpath
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from oatlab import archives
from oatlab.archives import MAX_DEPTH, MAX_FILE_BYTES, Member
from oatlab.data.fitting import Options
from oatlab.data.folders import cache_folder
from oatlab.data.readers.decoding import EXTENSIONS, fault_of_file, image_size, pixel_limit
from oatlab.data.readers.labels import SHARD, split_named
from oatlab.messages import UserError, progress

_HEAD = 4096  # bytes; enough for most images' headers
_LONGEST_PATH = 4096
_IMAGE_MAGIC = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"RIFF", b"GIF8")


class Source:
    """The files of a folder or an archive, or one file, as a reader is given them."""

    def __init__(self, path: Path, options: Options, scratch: Path) -> None:
        self.path, self.options, self.scratch = path, options, scratch
        self.images: dict[str, int] = {}  # name -> bytes
        self.sizes: Counter[tuple[int, int]] = Counter()
        self.tables: dict[str, bytes] = {}  # name -> content of a file that may hold labels
        self.others: dict[str, bytes] = {}  # name -> first bytes of a file that is no image
        with pixel_limit():
            for member in progress("Listing", items=walk(path), unit=" files"):
                self._add(member)

    def matching(self, test: Callable[[str, bytes], bool]) -> list[str]:
        """The other files whose name and first bytes pass the test."""
        return [name for name, head in self.others.items() if test(name, head)]

    def on_disk(self, names: list[str]) -> dict[str, Path]:
        """A path for each file. Those inside an archive are copied out of it."""
        paths: dict[str, Path] = {}
        for member in walk(self.path):
            if member.name in names:
                paths[member.name] = Path(member.path or self.scratch / str(len(paths)))
                if not member.path:
                    with member.open() as packed, paths[member.name].open("wb") as copy:
                        shutil.copyfileobj(packed, copy)
        return paths

    def _add(self, member: Member) -> None:
        name = member.name
        if len(name) > _LONGEST_PATH or name.count("/") > MAX_DEPTH:
            raise UserError(
                f"The path {name[:60]}... is over the limit of {MAX_DEPTH} folders or "
                f"{_LONGEST_PATH:,} characters. Move the images nearer the top."
            )
        if _is_table(name, self.options):
            self.tables[name] = member.read()
            self.others[name] = self.tables[name][:_HEAD]
            return
        named_as_image = name.lower().endswith(EXTENSIONS)
        head, size = (b"", None) if named_as_image and self.options.size else _sniff(member)
        if size:
            self.sizes[size] += 1
        if size or named_as_image:
            self.images[name] = member.size
        else:
            self.others[name] = head[:_HEAD]


def walk(path: Path) -> Iterator[Member]:
    """The files of a source. A tar among them, as in ImageNet, counts as a folder."""
    with archives.reporting_damage(path):
        for member in archives.walk(path, skip=cache_folder()):
            if member.name.lower().endswith(".tar") and member.path != str(path):
                folder = member.name if SHARD.search(member.name + "/") else member.name[:-4]
                for inner in archives.walk_tar(member):
                    yield inner._replace(name=f"{folder}/{inner.name}")
            else:
                yield member


def _is_table(name: str, options: Options) -> bool:
    if options.table:
        return name == options.table
    stem, suffix = posixpath.splitext(posixpath.basename(name).lower())
    if suffix == ".txt":  # most are not tables: a README, or one image's caption or boxes
        named_as_table = stem.endswith(("labels", "annotations")) or bool(split_named(stem))
        return options.labels and named_as_table
    return options.labels and suffix in (".csv", ".tsv", ".jsonl", ".cls")


def _sniff(member: Member) -> tuple[bytes, tuple[int, int] | None]:
    """A file's first bytes, and its size if it is an image. What is wrong with it is said later."""
    try:
        with member.open() as file:
            # Pillow gets a copy because it seeks, and a step back in a .tar.gz unpacks it again.
            head = file.read(_HEAD)
            size = image_size(head)
            could_be = head.startswith(_IMAGE_MAGIC) or head[4:8] == b"ftyp"
            if not size and could_be and member.size <= MAX_FILE_BYTES:
                size = image_size(head + file.read())
            return head, size
    except OSError as error:
        fault_of_file(error)
        return b"", None
