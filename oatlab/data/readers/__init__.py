"""One reader a format. To add one, write its module and name it in READERS.

A reader has `recognises(name, head)`, which is given a file's name and first bytes, and
`read(source, names, draft)`, which fills the draft from the files that it recognised.
"""

import tempfile
from pathlib import Path

import numpy as np

from oatlab.archives import is_archive, reporting_damage
from oatlab.data.fitting import Options
from oatlab.data.readers import arrays, cifar, image_files, mnist, parquet, pixel_tables
from oatlab.data.readers.exports import SPREADSHEETS
from oatlab.data.readers.source import Source
from oatlab.data.store import Draft
from oatlab.files import is_web_page
from oatlab.messages import UserError, join_names

# The first that recognises a file reads the source.
READERS = (cifar, mnist, parquet, arrays, pixel_tables)
_PREVIEWS = 2  # so few images beside a data file are illustrations, not the data


def read(path: Path, options: Options, draft: Draft) -> None:
    with (
        reporting_damage(path),
        tempfile.TemporaryDirectory(
            prefix=draft.folder.name, dir=draft.folder.parent, ignore_cleanup_errors=True
        ) as scratch,
    ):
        _read(Source(path, options, Path(scratch)), draft)
    if options.classes:
        _name_classes(draft, options.classes)


def _read(source: Source, draft: Draft) -> None:
    readers = () if source.options.by_path else READERS  # only image files have paths
    recognised = {reader: source.matching(reader.recognises) for reader in readers}
    for reader, names in recognised.items():
        if source.options.table in names:  # The user named this file, and it holds the images.
            return reader.read(source, [source.options.table], draft)
    if len(source.images) > _PREVIEWS:
        return image_files.read(source, draft)
    for reader, names in recognised.items():
        if names:
            return reader.read(source, names, draft)
    archives = source.matching(
        lambda name, head: is_archive(head) and not name.lower().endswith(SPREADSHEETS)
    )
    if len(archives) == 1 and source.path.is_dir():
        return _read(Source(source.path / archives[0], source.options, source.scratch), draft)
    if source.images:
        return image_files.read(source, draft)
    raise UserError(_why_no_images(source, archives))


def _why_no_images(source: Source, archives: list[str]) -> str:
    if not source.others:
        return "It is empty."
    if pages := join_names(source.matching(lambda _, head: is_web_page(head))):
        return f"{pages} is a web page, not data: the download failed or needed a sign-in."
    if source.options.by_path and not archives:
        return f"`label` is for image files, and it has only {join_names(source.others)}."
    if archives:
        return f"It holds no images, but other archives ({join_names(archives)}). Load one of them."
    return (
        f"No images were found in {join_names(source.others)}. oatlab reads image files in a "
        "folder, zip or tar, and .npy, .npz, .mat, Parquet, CIFAR and MNIST files."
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
