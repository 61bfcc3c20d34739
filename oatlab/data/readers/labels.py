"""From labels as a file holds them, numbers or words, to class names and indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oatlab.cells import plain
from oatlab.data.layout import check_known, class_order
from oatlab.messages import UserError

# What people call a column of labels, best first, in lower case and without punctuation.
LABEL_COLUMNS = (
    ("label", "labels", "finelabel", "labelname"),
    ("class", "classes", "classname", "classlabel"),
    ("category", "target", "classid", "labelid", "y"),
)
SPLIT_COLUMNS = ("split", "set", "subset", "partition", "dataset", "usage")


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
    words = {split: list(map(_word, values.tolist())) for split, (values, _) in uniques.items()}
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


def _word(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode("utf-8", "replace").strip()
    if isinstance(label, str):
        return label.strip()
    if not isinstance(label, int | float) or not float(label).is_integer():
        raise UserError(f"{label!r} is not a class. A label is a whole number or a name.")
    return str(int(label))
