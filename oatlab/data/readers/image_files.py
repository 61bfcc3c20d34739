"""Image files in a folder, zip or tar, labelled by their folders or by a table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oatlab.data import decoding
from oatlab.data.fitting import Options
from oatlab.data.layout import Layout, from_folders, nested_copies, settle, some
from oatlab.data.progress import progress
from oatlab.data.readers.csv_labels import from_tables
from oatlab.data.readers.listing import Listing, walk
from oatlab.data.store import Draft
from oatlab.messages import UserError


def read(path: Path, listing: Listing, options: Options, draft: Draft) -> None:
    layout = _layout(listing, options)
    draft.classes = settle(layout)
    draft.notes += layout.notes
    draft.skipped += layout.skipped
    side = options.size
    size = (side, side) if side else decoding.choose_size(listing.sizes, draft.notes)

    # Images are stored by class and name, so a folder, a zip and a tar of it give the same set.
    order: list[str] = []
    labels: list[int] = []
    spans = {}
    for split, by_class in layout.splits.items():
        start = len(order)
        for label, name in enumerate(draft.classes or [""]):
            order += sorted(by_class.get(name, ()))
            labels += [label] * (len(order) - len(labels))
        spans[split] = slice(start, len(order))
        draft.split(split, (3, *size), expected=len(order) - start)

    good = np.zeros(len(order), bool)
    files = contents(path, {name: row for row, name in enumerate(order)})
    decoded = decoding.decode_all(
        files, size, lambda _, image: decoding.scaled(image, size, options.squash)
    )
    for row, pixels in progress("Decoding", len(order), decoded):
        if isinstance(pixels, str):
            draft.skipped.append(f"{order[row]}: {pixels}")
        else:
            split = "train" if row < spans["train"].stop else "test"
            draft.splits[split].put(row - spans[split].start, pixels)
            good[row] = True
    draft.skipped.sort()
    for split, span in spans.items():
        draft.splits[split].keep(good[span])
        if draft.classes:
            draft.splits[split].labels = np.array(labels[span])[good[span]]


def contents(
    path: Path, rows: dict[str, decoding.Key]
) -> Iterator[tuple[decoding.Key, bytes | str]]:
    """The row and bytes of each wanted file, or in place of the bytes why there are none."""
    for member in walk(path):
        if (row := rows.get(member.name)) is None:
            continue
        try:
            yield row, member.read()
        except OSError as error:
            yield row, error.strerror or str(error)


def _layout(listing: Listing, options: Options) -> Layout:
    images = listing.images
    if options.within:
        images = {
            n: size for n, size in images.items() if f"/{options.within}/" in f"/{n}"
        } or images
    copies = tuple(nested_copies(images))
    names = [name for name in images if not name.startswith(copies)]
    tables = {name: data for name, data in listing.tables.items() if not name.startswith(copies)}
    try:
        by_folder = from_folders(names)
    except UserError:
        # Folders that make no sense as classes do not matter if a table gives the labels.
        if not (layout := from_tables(tables, names, has_classes=False)):
            raise
    else:
        has_classes = "" not in next(iter(by_folder.splits.values()))
        layout = from_tables(tables, names, has_classes) or by_folder
        if layout is by_folder and options.table:
            raise UserError(
                f"{options.table} needs a column of file names, and one called `label`."
            )
        if layout is by_folder and not has_classes and options.labels:
            if unused := [*tables, *listing.of_kind("spreadsheet")]:
                layout.notes.append(
                    f"No labels were read from {some(unused)}. Labels come from a CSV file with "
                    "the columns `file` and `label`."
                )
        elif layout is not by_folder and has_classes:
            layout.notes.append(f"The labels are those of {some(tables)}, not the folders' names.")
    if copies:
        layout.notes.append(f"Left out {some(copies)}, a second copy of the images beside it.")
    return layout
