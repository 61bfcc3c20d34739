"""Labels from CSV files beside the images: a column of file names, and a column of classes."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from oatlab.cells import CsvRow, plain, read_rows
from oatlab.data.readers.decoding import EXTENSIONS
from oatlab.data.readers.labels import (
    SPLIT_COLUMNS,
    label_columns,
    split_in,
    split_named,
    split_of_path,
)
from oatlab.data.readers.layout import Layout
from oatlab.files import decode
from oatlab.messages import UserError, join_names

_FILE_HEADING = re.compile(r"file|path|image|img|photo|picture|name|id$")
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "-", "--", "–", "—", "?", "\\n"}
_NUMBER = re.compile(r"(-?\d+)(?:[.,](\d+))?")
_GROUPED = re.compile(r"(?<=\d)[\s'’](?=\d{3}\b)")  # the gap in 1 000
_EXAMPLE = "A table of labels has the columns `file` and `label`, and perhaps `split`."


class _Annotation(NamedTuple):
    label: str
    split: str
    where: str


class _ImageIndex:
    """Finds an image by its path, its name, or its name without the extension, in any case."""

    def __init__(self, images: Collection[str]) -> None:
        self._paths = set(images)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for image in images:
            name = posixpath.basename(image).casefold()
            stem = posixpath.splitext(name)[0]
            for key in {name, stem, _as_number(stem)}:
                self._by_name[key].append(image)

    def candidates(self, cell: str) -> list[str]:
        name = cell.replace("\\", "/").rpartition("/")[2].casefold()
        return self._by_name.get(name) or self._by_name.get(_as_number(name), [])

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
            elsewhere = "/" in path and "/" in found[0] and not _shared_folders(found[0], path)
            return [] if elsewhere and not re.match(r"/|~|\w+:|\.\.", path) else found
        best = max(map(rank, found), default=None)
        return [image for image in found if rank(image) == best]


def from_tables(
    tables: dict[str, bytes], images: Collection[str], has_classes: bool
) -> Layout | None:
    """The layout that the tables give, or None if none of them labels these images.

    With `has_classes`, the folders give classes too, and a table must be plainly one of labels.
    """
    if not tables:
        return None
    layout, index = Layout(), _ImageIndex(images)
    annotations: dict[str, _Annotation] = {}
    for name in sorted(tables):
        if "submission" in name.lower():  # Kaggle's example answers
            continue
        text = decode(tables[name], name, layout.notes)
        rows, _ = read_rows(text, name, lambda cell: bool(index.candidates(cell)), ",;\t| ")
        for image, given in _read_table(name, rows, index, has_classes, layout):
            if (first := annotations.setdefault(image, given))[:2] != given[:2]:
                raise UserError(
                    f"{image} is {first.label!r} ({first.split}) in {first.where}, but "
                    f"{given.label!r} ({given.split}) in {given.where}. Keep one of the two rows."
                )
    if not annotations:
        return None
    classes = _class_names(annotations.values())
    labelled = {given.split for given in annotations.values() if given.label in classes} | {"train"}
    for image in images:
        label, split, where = annotations.get(image, ("", split_of_path(image) or "train", ""))
        if label in classes or split not in labelled:
            by_class = layout.splits.setdefault(split, {})
            by_class.setdefault(classes.get(label, ""), []).append(image)
        else:
            reason = f"no label in {where}" if where else f"not in {join_names(sorted(tables))}"
            layout.skipped.append(f"{image}: {reason}")
    if not classes:
        raise UserError(f"Every label in {join_names(sorted(tables))} is blank.")
    return layout


def _read_table(
    name: str, rows: list[CsvRow], index: _ImageIndex, has_classes: bool, layout: Layout
) -> Iterator[tuple[str, _Annotation]]:
    table_split = split_in(name)
    required = "label" in posixpath.basename(name).lower() and not has_classes
    file, header, body = _file_column(name, rows, index)
    if file is None:
        if required or (not has_classes and any(label_columns(row.cells) for row in rows[:10])):
            raise UserError(f"No row of {name} names an image that is here. {_EXAMPLE}")
        return
    others = [at for at in range(max(len(row.cells) for row in body)) if at != file]
    others = [at for at in others if any(row.cell(at) for row in body)]
    split = next((at for at in others if _is_split(at, header, body)), None)
    others = [at for at in others if at != split]
    labels = [at for at in label_columns(header.cells) if at != file]
    if not labels and not has_classes:
        labels = [at for at in others if header.cell(at) or not any(header.cells)]
    if not labels and (has_classes or not required):
        return
    if len(labels) != 1:
        columns = join_names((header.cell(at) or f"column {at + 1}" for at in labels), 12)
        raise UserError(
            f"It is unclear which column of {name} holds the labels ({columns or 'it has no other'}"
            "). Call exactly one `label`, or move the file away to use the images unlabelled."
        )
    _check_cells(name, header, body, index, file, labels[0])

    for row in body:
        cell, where = row.cell(file), f"{name}, line {row.line}"
        if row.cells == header.cells:  # two tables, one pasted under the other
            continue
        own = None if split is None else split_named(row.cell(split))
        found = index.find(cell, posixpath.dirname(name), own or table_split)
        if len(found) > 1:
            raise UserError(f"{where}: {cell} could be {join_names(found)}. Write its folder too.")
        if not found and not row.cell(labels[0]):
            continue  # a remark below the table
        if not found:
            layout.skipped.append(f"{where}: there is no image {cell!r}")
        elif split is not None and not own:
            raise UserError(f"{where}: the split {row.cell(split)!r} is not train, val or test.")
        else:
            own = own or table_split or split_of_path(found[0]) or "train"
            yield found[0], _Annotation(row.cell(labels[0]), own, where)


def _file_column(
    name: str, rows: list[CsvRow], index: _ImageIndex
) -> tuple[int | None, CsvRow, list[CsvRow]]:
    """The column that names the images, the row of headings if any, and the rows below it."""
    named: dict[int, set[str]] = defaultdict(set)
    start = len(rows)
    for number, row in enumerate(rows):
        if sum(map(bool, row.cells)) < 2 and number < start:  # a title
            continue
        for at, cell in enumerate(row.cells):
            if index.candidates(cell):
                named[at].add(cell)
                start = min(start, number)
    if not named:
        return None, CsvRow(0, []), []
    above = [row for row in rows[:start] if sum(map(bool, row.cells)) > 1]
    above = [row for row in above if not any(c.lower().endswith(EXTENSIONS) for c in row.cells)]
    header = next((row for row in above[::-1] if label_columns(row.cells)), None)
    header = header or (above[-1] if above else CsvRow(0, []))

    # CsvRow numbers and numeric labels also look like the names of 0.png, 1.png, ...
    def evidence(at: int) -> tuple[bool, bool, bool, int]:
        typed = any(cell.lower().endswith(EXTENSIONS) for cell in named[at])
        heading = _FILE_HEADING.search(plain(header.cell(at)))
        return typed, at not in label_columns(header.cells), bool(heading), len(named[at])

    best = [at for at in named if evidence(at) == max(map(evidence, named))]
    body = [row for row in rows if row.line > header.line and (row.cell(best[0]) or row.cells[1:])]
    if len({tuple(tuple(index.candidates(row.cell(at))) for row in body) for at in best}) > 1:
        raise UserError(f"Several columns of {name} could name the images. {_EXAMPLE}")
    return (None if best[0] in label_columns(header.cells) else best[0]), header, body


def _is_split(column: int, header: CsvRow, body: list[CsvRow]) -> bool:
    if column in label_columns(header.cells):
        return False
    named = [split_named(row.cell(column)) for row in body]
    return all(named) or (plain(header.cell(column)) in SPLIT_COLUMNS and any(named))


def _check_cells(
    name: str, header: CsvRow, body: list[CsvRow], index: _ImageIndex, file: int, label: int
) -> None:
    """Refuse rows whose cells have slipped out from under their headings."""
    width = max((at + 1 for at, cell in enumerate(header.cells) if cell), default=None)
    for row in body:
        if "\n" in row.cell(label) or "\n" in row.cell(file):
            raise UserError(f"{name}, line {row.line}: a quotation mark is not closed.")
        if width and any(row.cells[width:]) and index.candidates(row.cell(file)):
            raise UserError(
                f"{name}, line {row.line} has more cells than there are headings: "
                f"{join_names(row.cells, 12)}. Put quotation marks round a label with a comma."
            )


def _class_names(annotations: Collection[_Annotation]) -> dict[str, str]:
    """Each label as it is written -> its class. Two spellings of one word are an error."""
    places = {a.label: a.where for a in annotations if a.label.casefold() not in _MISSING}
    numbers = {
        label: match for label in places if (match := _NUMBER.fullmatch(_GROUPED.sub("", label)))
    }
    if len(numbers) == len(places):
        for label, match in numbers.items():
            if int(match[2] or 0) or len(match[2] or "") == 3:  # 1,000 is one or a thousand
                raise UserError(f"{places[label]}: {label} is not a class name or a whole number.")
        return {label: str(int(match[1])) for label, match in numbers.items()}
    spellings: dict[str, str] = {}
    for label, where in places.items():
        if label.startswith("#") and label.endswith(("!", "?")):
            raise UserError(f"{where}: {label} is a spreadsheet's error, not a label.")
        key = re.sub(r"[\s_]+", " ", label.casefold())
        if (first := spellings.setdefault(key, label)) != label:
            raise UserError(
                f"{first!r} ({places[first]}) and {label!r} ({where}) differ only in case or "
                "spacing. Spell each class one way."
            )
    return {label: label for label in places}


def _shared_folders(one: str, other: str) -> int:
    """How many folders, counting up from the file, two paths have in common."""
    folders = [path.casefold().split("/")[-2::-1] for path in (one, other)]
    pairs = zip(*folders, strict=False)
    return next((at for at, (a, b) in enumerate(pairs) if a != b), min(map(len, folders)))


def _as_number(name: str) -> str:
    """Spreadsheets turn the id 007 into 7, and pandas into 7.0."""
    return match[1] if (match := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)) else name
