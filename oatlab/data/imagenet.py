"""ImgNet10 and ImgNet990 from a user's own ImageNet (Appendix D)."""

import math
import random
import re
from pathlib import Path

import numpy as np
from PIL import Image

from oatlab.data import decoding
from oatlab.data.class_names import IMGNET10
from oatlab.data.fitting import MAX_SIZE
from oatlab.data.layout import some, split_of_path
from oatlab.data.progress import progress
from oatlab.data.readers.image_files import contents
from oatlab.data.readers.listing import walk
from oatlab.data.store import Draft, writing
from oatlab.messages import UserError, announce, warn

_WNID = re.compile(r"(?:^|/)(n\d{8})/")
# The paper tests on 3,500 images, 350 a class, and does not say which.
_TEST_FRACTION = 350 / 1300


def build(
    source: Path, out: Path, size: int = 64, classes: str = "imagenette", crops: int = 10
) -> tuple[Path, Path]:
    """Write the ten classes, with a test split, and random crops of the rest, into `out`."""
    if not source.exists():
        raise UserError(f"There is no {source}. Give ImageNet's training folder or its tar.")
    if not 1 <= size <= MAX_SIZE or crops < 1:
        raise UserError(f"The size must be from 1 to {MAX_SIZE}, and the crops at least 1.")
    suffix = ("" if classes == "imagenette" else "-woof") + ("" if size == 64 else f"-{size}")
    places = out / f"imgnet10{suffix}", out / f"imgnet990{suffix}"
    with writing(places[0]) as ten, writing(places[1]) as rest:
        by_class = _list(source)
        if missing := [wnid for wnid in IMGNET10[classes] if wnid not in by_class]:
            raise UserError(
                f"{source} lacks the classes {some(missing)}. It should hold a folder, or a tar, "
                "for each WordNet id: train/n01440764/*.JPEG."
            )
        ten.classes = IMGNET10[classes]
        rest.classes = sorted(set(by_class) - set(ten.classes))
        if not rest.classes:
            raise UserError(f"{source} has only the ten classes, so there is no ImgNet990 in it.")
        if len(rest.classes) < 990:
            rest.notes.append(f"a subset, {len(rest.classes)} of 990 classes.")
        _fill(source, _assign(by_class, ten, rest), ten, rest, size, crops)
        ten.check()
    for place, draft in zip(places, (ten, rest), strict=True):
        announce(
            f"Wrote {sum(split.count for split in draft.splits.values()):,} images to {place}."
        )
        if draft.skipped:
            warn(f"Skipped {len(draft.skipped):,}. {some(draft.skipped, separator='; ')}")
    return places


def _list(source: Path) -> dict[str, list[str]]:
    by_class: dict[str, list[str]] = {}
    for member in progress("Listing", items=walk(source), unit=" files"):
        wnid = _WNID.search(member.name)
        training = split_of_path(member.name) in ("train", None)
        if wnid and training and member.name.lower().endswith(decoding.EXTENSIONS):
            by_class.setdefault(wnid[1], []).append(member.name)
    return by_class


def _assign(
    by_class: dict[str, list[str]], ten: Draft, rest: Draft
) -> dict[str, list[tuple[str, int]]]:
    """The names and labels of ImgNet10's "train" and "test" images, and of the "rest"."""
    groups: dict[str, list[tuple[str, int]]] = {"train": [], "test": [], "rest": []}
    for label, wnid in enumerate(ten.classes):
        names = sorted(by_class[wnid])
        shuffled = np.random.RandomState(label).permutation(len(names))
        for name, place in zip(names, shuffled, strict=True):
            held_out = place < round(_TEST_FRACTION * len(names))
            groups["test" if held_out else "train"].append((name, label))
    for label, wnid in enumerate(rest.classes):
        groups["rest"] += [(name, label) for name in sorted(by_class[wnid])]
    return groups


def _fill(
    source: Path,
    groups: dict[str, list[tuple[str, int]]],
    ten: Draft,
    rest: Draft,
    size: int,
    crops: int,
) -> None:
    copies = {"train": 1, "test": 1, "rest": crops}
    files = {
        group: (rest if group == "rest" else ten).split(
            "test" if group == "test" else "train", (3, size, size), len(members) * copies[group]
        )
        for group, members in groups.items()
    }
    rows = {name: (group, row) for group in groups for row, (name, _) in enumerate(groups[group])}
    good = {group: np.zeros(len(members), bool) for group, members in groups.items()}

    def convert(key: tuple[str, int], image: Image.Image) -> np.ndarray:
        if key[0] != "rest" or crops == 1:
            return decoding.scaled(image, (size, size), squash=True)
        draw = random.Random(key[1])  # by image, so that the threads' order does not matter
        boxes = [_random_box(image.size, draw) for _ in range(crops)]
        return np.concatenate([decoding.scaled(image.crop(box), (size, size)) for box in boxes])

    decoded = decoding.decode_all(contents(source, rows), (size, size), convert)
    for (group, row), pixels in progress("Decoding", len(rows), decoded):
        if isinstance(pixels, str):
            (rest if group == "rest" else ten).skipped.append(f"{groups[group][row][0]}: {pixels}")
        else:
            files[group].put(row * copies[group], pixels)
            good[group][row] = True
    for group, file in files.items():
        file.keep(good[group].repeat(copies[group]))
        labels = np.array([label for _, label in groups[group]], np.int64)
        file.labels = labels[good[group]].repeat(copies[group])


def _random_box(size: tuple[int, int], draw: random.Random) -> tuple[int, int, int, int]:
    """A square of 25% to 100% of the largest one's area. The paper does not give its crops."""
    side = max(1, round(min(size) * math.sqrt(0.25 + 0.75 * draw.random())))
    left, top = (int(draw.random() * (length - side + 1)) for length in size)
    return left, top, left + side, top + side
