"""One reader a format. Each fills a `Draft`; `read` chooses among them by content."""

import tempfile
from pathlib import Path

import numpy as np

from oatlab.archives import reporting_damage
from oatlab.data.fitting import Options
from oatlab.data.layout import some
from oatlab.data.readers import array_files, cifar, image_files
from oatlab.data.readers.listing import Listing, survey
from oatlab.data.store import Draft
from oatlab.messages import UserError

_PREVIEWS = 2  # so few images beside a data file are illustrations, not the data


def read(path: Path, options: Options, draft: Draft) -> None:
    with (
        reporting_damage(path),
        tempfile.TemporaryDirectory(
            prefix=draft.folder.name, dir=draft.folder.parent, ignore_cleanup_errors=True
        ) as scratch,
    ):
        _read(path, options, draft, Path(scratch))
    if options.classes:
        _name_classes(draft, options.classes)


def _read(path: Path, options: Options, draft: Draft, scratch: Path) -> None:
    listing = survey(path, options)
    arrays = listing.of_kind("npy", "mat", "pickle")
    archives = listing.of_kind("archive")
    if len(listing.images) > _PREVIEWS:
        image_files.read(path, listing, options, draft)
    elif cifar.recognises(listing.others):
        cifar.read(path, options, draft)
    elif tables := listing.of_kind("parquet"):
        from oatlab.data.readers import parquet  # pyarrow is slow to import

        parquet.read(array_files.on_disk(path, tables, scratch), options, draft)
    elif arrays:
        array_files.read(array_files.on_disk(path, arrays, scratch), options, draft)
    elif len(archives) == 1 and path.is_dir():
        _read(path / next(iter(archives)), options, draft, scratch)
    elif listing.images:
        image_files.read(path, listing, options, draft)
    else:
        raise UserError(_nothing_found(listing))


def _nothing_found(listing: Listing) -> str:
    if not listing.others:
        return "It is empty."
    if pages := listing.of_kind("html"):
        return f"{some(pages)} is a web page, not data: the download failed or needed a sign-in."
    if archives := listing.of_kind("archive"):
        return f"It holds no images, but other archives ({some(archives)}). Load one of those."
    return (
        f"No images were found in {some(listing.others)}. oatlab reads image files in a folder, "
        "zip or tar, and .npy, .npz, .mat, Parquet and CIFAR files."
    )


def _name_classes(draft: Draft, names: tuple[str, ...]) -> None:
    """Give a catalogue entry its known class names, where its file has only numbers."""
    found = list(draft.classes)
    if found and all(name.isdecimal() for name in found):
        numbers = np.array([int(name) for name in found])
        if numbers.max() >= len(names):
            raise UserError(f"It has a label {numbers.max()}, but there are {len(names)} classes.")
        for split in draft.splits.values():
            split.labels = None if split.labels is None else numbers[split.labels]
        draft.classes = names
    elif len(found) == len(names) and sum(a != b for a, b in zip(found, names, strict=True)) == 1:
        draft.classes = names  # one misspelt name, as mirrors have
