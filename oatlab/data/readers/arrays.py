"""From an array of images in any common axis order and value range to uint8 N×C×H×W."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch

from oatlab.data.fitting import Options, resize
from oatlab.data.readers.decoding import choose_size
from oatlab.data.readers.labels import choose_splits, encode
from oatlab.data.sets import chunks
from oatlab.data.store import Draft
from oatlab.messages import UserError, progress

# For each way of storing images, where N, C, H and W are. MATLAB puts N last.
_ORDERS = {"N×C×H×W": (0, 1, 2, 3), "N×H×W×C": (0, 3, 1, 2), "H×W×C×N": (3, 2, 0, 1)}
_SLACK = 1e-3  # resizing and rounding leave floats a little outside their range


def channels_first(array: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """A view of the array as N×C×H×W."""
    views = {}
    if array.ndim == 3:
        views["N×H×W"] = array[:, None]
        if labels is not None and len(labels) != len(array):
            views["H×W×N"] = array.transpose(2, 0, 1)[:, None]
    elif array.ndim == 4:
        views = {name: array.transpose(order) for name, order in _ORDERS.items()}
    # A side of four or less is a channel axis.
    fitting = [v for v in views.values() if v.shape[1] in (1, 3, 4) and min(v.shape[2:]) > 4]
    if not fitting:
        raise UserError(
            f"An array of shape {array.shape} is not a set of images. Those are N×H×W×C, N×C×H×W "
            "or N×H×W, with 1, 3 or 4 channels and sides of 5 pixels or more."
        )
    if labels is None:
        return fitting[0]
    for view in fitting:
        if len(labels) == len(view):
            return view
    raise UserError(f"There are {len(fitting[0]):,} images but {len(labels):,} labels.")


def white_level(parts: Iterable[np.ndarray]) -> float:
    """The value that means white: 1, 255 or 65,535, going by the type and the range."""
    low, high, whole = math.inf, -math.inf, True
    for array in parts:
        if array.dtype.kind not in "buif":
            raise UserError(f"Pixels must be numbers, not {array.dtype}.")
        whole = whole and array.dtype.kind in "ui"
        if array.dtype == np.uint8:
            low, high = min(low, 0), max(high, 255)
            continue
        for part in chunks(len(array), array.shape[1:]):
            least, most = float(array[part].min()), float(array[part].max())
            if not math.isfinite(least + most):
                raise UserError("Some pixels are NaN or infinite. Mend or remove those images.")
            low, high = min(low, least), max(high, most)
    if low >= -_SLACK:
        if high <= 1 + _SLACK:
            return 1
        # Floats that end between 1 and 16 were more likely scaled than photographed at night.
        if high <= 255.5 and (whole or high >= 16):
            return 255
        if whole and high <= 65535:
            return 65535
    raise UserError(
        f"The pixels run from {low:.4g} to {high:.4g}, which is neither 0 to 1 nor 0 to 255. If "
        "the images were normalised, undo that: oatlab's models normalise their own input."
    )


def to_uint8(images: np.ndarray, white: float) -> np.ndarray:
    """N×C×H×W values up to `white` as bytes. A fourth channel is opacity, over a white page."""
    if images.dtype == np.uint8 and images.shape[1] != 4:
        return np.array(images, order="C")
    values = images.astype(np.float32) / (255 if images.dtype == np.uint8 else white)
    if images.shape[1] == 4:
        values = values[:, :3] * values[:, 3:] + (1 - values[:, 3:])
    return (values * 255).round().clip(0, 255).astype(np.uint8)


def write(
    images: dict[str, np.ndarray],
    labels: dict[str, np.ndarray],
    class_names: Sequence[str],
    options: Options,
    draft: Draft,
) -> None:
    """Fill the draft from arrays, by split ("train", "val", "test"). A split may lack labels."""
    chosen = choose_splits({split: split in labels for split in images}, draft.notes)
    splits = {new: channels_first(images[old], labels.get(old)) for new, old in chosen.items()}
    labels = {new: labels[old] for new, old in chosen.items() if old in labels}
    draft.classes, indices = encode(labels, class_names)
    white = white_level(splits.values())
    sizes: Counter[tuple[int, int]] = Counter()
    for array in splits.values():
        sizes[array.shape[2], array.shape[3]] += len(array)
    channels = min(3, max(array.shape[1] for array in splits.values()))
    shape = (channels, *choose_size(options.size, +sizes, draft.notes))
    with progress("Converting", sizes.total()) as bar:
        for name, array in splits.items():
            draft.split(name, shape, expected=len(array)).labels = indices.get(name)
            for part in chunks(len(array), max(shape, array.shape[1:], key=math.prod)):
                pixels = torch.from_numpy(to_uint8(array[part], white))
                draft.append(name, resize(pixels, shape, options.squash).numpy())
                bar.update(len(pixels))
