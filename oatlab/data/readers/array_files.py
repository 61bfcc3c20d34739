"""Files of named arrays: .npy, .npz, .mat and pickles. Finds the images and labels among them."""

import re
import shutil
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from oatlab.archives import ExpansionLimit
from oatlab.data.fitting import Options
from oatlab.data.layout import choose_splits, some, split_in
from oatlab.data.readers import arrays
from oatlab.data.readers.labels import encode
from oatlab.data.readers.listing import walk
from oatlab.data.readers.pickles import load_arrays
from oatlab.data.store import Draft
from oatlab.messages import UserError

Files = dict[str, tuple[Path, str]]  # name -> (where it is, its kind)

_CLASS_NAMES = re.compile(r"classes|(class|label)_?names", re.IGNORECASE)
_LABELS = re.compile(
    r"(^|[^a-z]|train|test|val)(y|labels?|targets?|class|arr_\d)($|[^a-z]|train|test|val)",
    re.IGNORECASE,
)


def on_disk(path: Path, kinds: dict[str, str], scratch: Path) -> Files:
    """These formats need random access, so those inside an archive are copied out of it."""
    files: Files = {}
    for member in walk(path):
        if member.name in kinds:
            place = member.path or str(scratch / str(len(files)))
            if not member.path:
                with member.open() as source, open(place, "wb") as copy:
                    shutil.copyfileobj(source, copy)
            files[member.name] = Path(place), kinds[member.name]
    return files


def read(files: Files, options: Options, draft: Draft) -> None:
    found: dict[str, dict[str, np.ndarray]] = {}  # split -> name -> array
    names: list[str] = []
    for name, (path, kind) in files.items():
        for key, array in _arrays(name, path, kind).items():
            if _CLASS_NAMES.fullmatch(key):
                names = [str(np.squeeze(value)).strip() for value in array.ravel()]
                continue
            split = split_in(key) or split_in(name) or "train"
            part = found.setdefault(split, {})
            part[f"{name}:{key}" if key in part else key] = array
    pairs = {split: pair for split in found if (pair := _pair(found[split], options, draft.notes))}
    if not pairs:
        shapes = (f"{key} {array.shape}" for part in found.values() for key, array in part.items())
        raise UserError(
            f"It has no array of images, only: {some(shapes) or 'other things'}. Images are "
            "N×H×W×C, N×C×H×W or N×H×W; reshape flattened ones first."
        )
    chosen = choose_splits({split: y is not None for split, (_, y) in pairs.items()}, draft.notes)
    images = {split: arrays.channels_first(*pairs[source]) for split, source in chosen.items()}
    labels = {split: y for split, source in chosen.items() if (y := pairs[source][1]) is not None}
    if not names and _is_svhn(found, labels):
        labels, names = {split: y % 10 for split, y in labels.items()}, list("0123456789")
    arrays.write(images, options, draft)
    draft.classes, indices = encode(labels, names)
    for split, values in indices.items():
        draft.splits[split].labels = values


def _is_svhn(found: dict[str, dict[str, np.ndarray]], labels: dict[str, np.ndarray]) -> bool:
    """SVHN calls the digit 0 label 10."""
    laid_out = all(np.shape(part.get("X", 0))[:3] == (32, 32, 3) for part in found.values())
    return (
        laid_out and bool(labels) and all(np.isin(y, range(1, 11)).all() for y in labels.values())
    )


def _pair(
    part: dict[str, np.ndarray], options: Options, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None] | None:
    """The images of one split, and their labels if there are any."""
    images = [key for key, array in part.items() if array.ndim >= 3]
    labels = [
        key
        for key, array in part.items()
        if options.labels and array.ndim in (1, 2) and _LABELS.search(key)
    ]
    if not images:
        return None
    for what, keys in (("images", images), ("labels", labels)):
        if len(keys) > 1:
            raise UserError(
                f"Several arrays could be the {what}: {some(keys)}. Keep one, or name them "
                "x_train, y_train, x_test and y_test."
            )
    if labels:
        return part[images[0]], _one_row(labels[0], part[labels[0]])
    if options.labels and (unused := [key for key in part if key not in images]):
        notes.append(f"No array is called `labels` or `y`, so {some(unused)} is not used.")
    return part[images[0]], None


def _one_row(name: str, labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 1 or 1 in labels.shape:
        return labels.ravel()
    if np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        return labels.argmax(1)
    raise UserError(f"{name} has shape {labels.shape} and is not one-hot. Give one class an image.")


def _arrays(name: str, path: Path, kind: str) -> dict[str, np.ndarray]:
    values: dict[str, Any]
    try:
        if kind == "npy":
            values = {Path(name).stem: np.load(path, mmap_mode="r", allow_pickle=False)}
        elif kind == "mat":
            values = _mat(name, path)
        else:
            with path.open("rb") as file:
                values = load_arrays(file, name)
    except UserError:
        raise
    except Exception as error:  # NumPy and SciPy raise many kinds on a damaged file
        if "Python objects" in str(error):
            raise UserError(
                f"{name} holds Python objects, and reading those could run code. Save it as a "
                "plain array: images of one size, or labels as numbers or str."
            ) from None
        raise UserError(f"{name} is damaged or cut short ({error}). Copy it again.") from None
    return {key: value for key, value in values.items() if isinstance(value, np.ndarray)}


def _mat(name: str, path: Path) -> dict[str, Any]:
    import scipy.io  # slow to import

    with path.open("rb") as file:
        header = file.read(128)
        if header.startswith(b"MATLAB 7.3"):
            raise UserError(f"{name} is a version 7.3 MAT file. Save it again with `save -v7`.")
        order: Any = "little" if header[126:] == b"IM" else "big"
        unpacked = 0
        while len(tag := file.read(8)) == 8:
            end = file.tell() + int.from_bytes(tag[4:], order)
            if int.from_bytes(tag[:4], order) == 15:  # compressed; its own tag gives its size
                tag = zlib.decompressobj().decompress(file.read(4096), 8)
            unpacked += int.from_bytes(tag[4:], order)
            file.seek(end)
        ExpansionLimit(name, path.stat().st_size).add(unpacked)
        file.seek(0)
        return scipy.io.loadmat(file)
