"""From labels and splits as a file names them to classes, indices, "train" and "test"."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from oatlab.cells import plain
from oatlab.messages import UserError, join_names

# What people call a column of labels, best first, in lower case and without punctuation.
LABEL_COLUMNS = (
    ("label", "labels", "finelabel", "labelname"),
    ("class", "classes", "classname", "classlabel"),
    ("category", "target", "classid", "labelid", "y"),
)
SPLIT_COLUMNS = ("split", "set", "subset", "partition", "dataset", "usage")
_SPLIT = re.compile(
    r"(?:.*[_\- ])?(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)"
    r"|(?P<val>val|valid|validation|dev|eval))(?:[_\- ]?(?:set|data|images|\d+))?",
    re.IGNORECASE,
)


def split_named(name: str) -> str | None:
    match = _SPLIT.fullmatch(name.strip())
    return match.lastgroup if match else None


def split_in(name: str) -> str | None:
    """The split that a file's or an array's name mentions: x_test, trainLabels.csv, val/0.npy."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)[::-1]
    splits = (split_named(re.sub(r"^[xy]|[xy]$|labels?$", "", word.lower())) for word in words)
    return next(filter(None, splits), None)


def split_of_path(path: str) -> str | None:
    """The split that the outermost such folder of a path names."""
    return next(filter(None, map(split_named, path.split("/")[:-1])), None)


def class_order(names: Iterable[str]) -> list[str]:
    """Alphabetical, as in torchvision, but 2 comes before 10 when every name is a number."""
    ordered = sorted(set(names))
    return sorted(ordered, key=int) if all(map(str.isdecimal, ordered)) else ordered


def choose_splits(labelled: dict[str, bool], notes: list[str]) -> dict[str, str]:
    """Which of a source's splits, each labelled or not, become "train" and "test"."""
    train = next(name for name in ("train", "val", "test") if name in labelled)
    chosen: dict[str, str] = {"train": train}
    if train != "train":
        notes.append(f"There is no training split, so the {train} split takes its place.")
    for name in ("test", "val"):
        if name not in labelled or name == train:
            continue
        if labelled[train] and not labelled[name]:
            notes.append(f"The {name} split is not used: no labels were found for it.")
        elif "test" in chosen:
            notes.append("The val split is not used: there is a test split.")
        else:
            chosen["test"] = name
    return chosen


def check_known(test_classes: Iterable[str], classes: list[str]) -> None:
    if unknown := sorted(set(test_classes) - set(classes)):
        raise UserError(
            f"The test images have classes that the training images lack: {join_names(unknown)}. "
            f"The training classes are: {join_names(classes) or 'none'}. Rename or remove the rest."
        )


def label_columns(headings: Sequence[str]) -> list[int]:
    """The positions of the headings with the best claim to be the labels."""
    for names in LABEL_COLUMNS:
        if found := [place for place, heading in enumerate(headings) if plain(heading) in names]:
            return found
    return []


def encode(
    labels: dict[str, np.ndarray], names: Sequence[str] = ()
) -> tuple[list[str], dict[str, np.ndarray]]:
    """The classes, and each split's indices into them. Numbers index `names`, if there are any."""
    if "train" not in labels:
        return [], {}
    try:
        uniques = {split: np.unique(y, return_inverse=True) for split, y in labels.items()}
    except TypeError:
        raise UserError("The labels must be all numbers or all text, with none missing.") from None
    words = {split: list(map(_as_text, values.tolist())) for split, (values, _) in uniques.items()}
    if names and all(word.isdecimal() for part in words.values() for word in part):
        classes, index = list(names), {str(number): number for number in range(len(names))}
        if beyond := {word for part in words.values() for word in part} - set(index):
            raise UserError(f"There is a label {max(beyond)}, but only {len(names)} class names.")
    else:
        classes = class_order(words["train"])
        index = {name: number for number, name in enumerate(classes)}
        check_known(words.get("test", ()), classes)
    return classes, {
        split: np.array([index[word] for word in words[split]], np.int64)[inverse]
        for split, (_, inverse) in uniques.items()
    }


def _as_text(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode("utf-8", "replace").strip()
    if isinstance(label, str):
        return label.strip()
    if not isinstance(label, int | float) or not float(label).is_integer():
        raise UserError(f"{label!r} is not a class. A label is a whole number or a name.")
    return str(int(label))
