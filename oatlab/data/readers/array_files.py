"""Files of named arrays: .npy, .npz, .mat and pickles. Finds the images and labels among them."""

import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from oatlab.archives import ExpansionLimit
from oatlab.data.readers import arrays
from oatlab.data.readers.labels import split_in
from oatlab.data.readers.pickles import load_arrays
from oatlab.data.readers.source import Source
from oatlab.data.store import Draft
from oatlab.messages import UserError, join_names

_NPY, _MAT, _PICKLE = b"\x93NUMPY", b"MATLAB", (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5")
_CLASS_NAMES = re.compile(r"classes|(class|label)_?names", re.IGNORECASE)
_LABELS = re.compile(
    r"(^|[^a-z]|train|test|val)(y|labels?|targets?|class|arr_\d)($|[^a-z]|train|test|val)",
    re.IGNORECASE,
)


def recognises(name: str, head: bytes) -> bool:
    # The oldest pickles have no magic number.
    return head.startswith((_NPY, _MAT, *_PICKLE)) or name.lower().endswith((".pickle", ".pkl"))


def read(source: Source, names: list[str], draft: Draft) -> None:
    found: dict[str, dict[str, np.ndarray]] = {}  # split -> name -> array
    class_names: list[str] = []
    for name, path in source.on_disk(names).items():
        for key, array in _arrays(name, path, source.others[name]).items():
            if _CLASS_NAMES.fullmatch(key):
                class_names = [str(np.squeeze(value)).strip() for value in array.ravel()]
            else:
                part = found.setdefault(split_in(key) or split_in(name) or "train", {})
                part[f"{name}:{key}" if key in part else key] = array
    images, labels = {}, {}
    for split, part in found.items():
        if not (key := _only("images", [key for key in part if part[key].ndim >= 3])):
            continue
        images[split] = part[key]
        if not source.options.labels:
            continue
        others = [key for key in part if part[key].ndim < 3]
        if key := _only("labels", [k for k in others if part[k].ndim and _LABELS.search(k)]):
            labels[split] = _one_row(key, part[key])
        elif unused := join_names(others):
            draft.notes.append(f"No array is called `labels` or `y`, so {unused} is not used.")
    if not images:
        shapes = (f"{key} {array.shape}" for part in found.values() for key, array in part.items())
        raise UserError(
            f"It has no array of images, only: {join_names(shapes) or 'other things'}. Images are "
            "N×H×W×C, N×C×H×W or N×H×W; reshape flattened ones first."
        )
    if not class_names and _is_svhn(found, labels):
        labels, class_names = {split: y % 10 for split, y in labels.items()}, list("0123456789")
    arrays.write(images, labels, class_names, source.options, draft)


def _is_svhn(found: dict[str, dict[str, np.ndarray]], labels: dict[str, np.ndarray]) -> bool:
    """SVHN calls the digit 0 label 10."""
    laid_out = all(np.shape(part.get("X", 0))[:3] == (32, 32, 3) for part in found.values())
    return (
        laid_out and bool(labels) and all(np.isin(y, range(1, 11)).all() for y in labels.values())
    )


def _only(what: str, keys: list[str]) -> str | None:
    if len(keys) > 1:
        raise UserError(
            f"Several arrays could be the {what}: {join_names(keys)}. Keep one, or name them "
            "x_train, y_train, x_test and y_test."
        )
    return keys[0] if keys else None


def _one_row(name: str, labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 1 or 1 in labels.shape:
        return labels.ravel()
    if np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        return labels.argmax(1)
    raise UserError(f"{name} has shape {labels.shape} and is not one-hot. Give one class an image.")


def _arrays(name: str, path: Path, head: bytes) -> dict[str, np.ndarray]:
    values: dict[str, Any]
    try:
        if head.startswith(_NPY):
            values = {Path(name).stem: np.load(path, mmap_mode="r", allow_pickle=False)}
        elif head.startswith(_MAT):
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
