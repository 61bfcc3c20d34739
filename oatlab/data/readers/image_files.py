"""Image files in a folder, zip or tar: one pass to see what is there, and one to decode."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oatlab.data import decoding
from oatlab.data.archives import Member, walk
from oatlab.data.fitting import Options
from oatlab.data.layout import Layout, from_folders, nested_copies, settle, some
from oatlab.data.limits import MAX_FILE_BYTES
from oatlab.data.progress import progress
from oatlab.data.store import Draft


@dataclass
class Listing:
    images: dict[str, int] = field(default_factory=dict)  # name -> bytes
    others: list[str] = field(default_factory=list)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)


def survey(path: Path, options: Options) -> Listing:
    listing = Listing()
    with decoding.own_limits():
        for member in progress("Listing", items=walk(path), unit=" files"):
            named_as_image = member.name.lower().endswith(decoding.EXTENSIONS)
            size = None if named_as_image and options.size else _image_size(member)
            if size:
                listing.sizes[size] += 1
            if size or named_as_image:
                listing.images[member.name] = member.size
            else:
                listing.others.append(member.name)
    return listing


def read(path: Path, listing: Listing, options: Options, draft: Draft) -> None:
    layout = _layout(path, listing, options)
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


def contents(path: Path, rows: dict[str, int]) -> Iterator[tuple[int, bytes | str]]:
    """The row and bytes of each wanted file, or in place of the bytes why there are none."""
    for member in walk(path):
        if (row := rows.get(member.name)) is None:
            continue
        if member.size > MAX_FILE_BYTES:
            yield row, f"over the limit of {MAX_FILE_BYTES:,} bytes a file"
            continue
        try:
            yield row, member.read()
        except OSError as error:
            yield row, error.strerror or str(error)


def _image_size(member: Member) -> tuple[int, int] | None:
    # What is wrong with a file is reported when it is decoded.
    with contextlib.suppress(Exception), member.open() as file:
        return decoding.upright_size(decoding.open_image(file))
    return None


def _layout(path: Path, listing: Listing, options: Options) -> Layout:
    inside = {n: s for n, s in listing.images.items() if f"/{options.within}/" in f"/{n}"}
    images = inside or listing.images
    copies = tuple(nested_copies(images))
    layout = from_folders(name for name in images if not name.startswith(copies))
    if copies:
        layout.notes.append(f"Left out {some(copies)}, a second copy of the images beside it.")
    return layout
