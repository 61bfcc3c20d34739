"""Matching the file names in a table, as people type them, to the images that are there."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection

from oatlab.data.layout import split_of_path


class Finder:
    """Finds an image by its path, its name, or its name without the extension, in any case."""

    def __init__(self, images: Collection[str]) -> None:
        self._paths = set(images)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for image in images:
            name = posixpath.basename(image).casefold()
            stem = posixpath.splitext(name)[0]
            for key in {name, stem, _number(stem)}:
                self._by_name[key].append(image)

    def candidates(self, cell: str) -> list[str]:
        name = cell.replace("\\", "/").rpartition("/")[2].casefold()
        return self._by_name.get(name) or self._by_name.get(_number(name), [])

    def find(self, cell: str, folder: str, split: str | None) -> list[str]:
        """The best matches for a cell of a table in `folder`. More than one is an ambiguity."""
        path = posixpath.normpath(cell.replace("\\", "/"))
        if (beside := posixpath.join(folder, path)) in self._paths:
            return [beside]

        def rank(image: str) -> tuple[bool, int, bool, bool]:
            exact = beside == posixpath.splitext(image)[0]
            near = not folder or image.startswith(folder + "/")
            return exact, _shared_folders(image, path), split_of_path(image) == split, near

        found = self.candidates(cell)
        if len(found) == 1:
            # The only 1.png, in dog/, is not the cat/1.png that has gone missing.
            astray = "/" in path and "/" in found[0] and not _shared_folders(found[0], path)
            return [] if astray and not re.match(r"/|~|\w+:|\.\.", path) else found
        best = max(map(rank, found), default=None)
        return [image for image in found if rank(image) == best]


def _shared_folders(one: str, other: str) -> int:
    """How many folders, counting up from the file, two paths have in common."""
    folders = [path.casefold().split("/")[-2::-1] for path in (one, other)]
    pairs = zip(*folders, strict=False)
    return next((at for at, (a, b) in enumerate(pairs) if a != b), min(map(len, folders)))


def _number(name: str) -> str:
    """Spreadsheets turn the id 007 into 7, and pandas into 7.0."""
    return match[1] if (match := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)) else name
