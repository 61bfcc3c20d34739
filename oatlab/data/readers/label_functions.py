"""Labels from a function of each image's path, for any layout that no reader knows.

The cache holds the pixels and the paths. The function is called at every load, so its labels are
never stale, whatever it reads, and a change to it needs no decoding.
"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from oatlab.data.readers.labels import as_text, choose_splits, encode
from oatlab.data.sets import Dataset, ImageSet
from oatlab.messages import UserError

LabelFunction = Callable[[Path], Any]


def apply(label: LabelFunction, files: Dataset, root: Path, notes: list[str]) -> Dataset:
    """Label a set that was read `by_path`, in which each image's class is "<split>/<path>"."""
    assert files.train.labels is not None
    rows, values, paths = defaultdict(list), defaultdict(list), []
    for row, number in enumerate(files.train.labels.tolist()):
        split, _, path = files.classes[number].partition("/")
        try:
            values[split].append(label(root / path))
        except Exception as error:
            raise UserError(
                f"`label` failed on {root / path} ({type(error).__name__}: {error}). It should "
                "return a class name or number, or None for an image without a label."
            ) from error
        rows[split].append(row)
        paths.append(path)
    texts = as_text(values)
    chosen = choose_splits({split: split in texts for split in rows}, notes)
    texts = {new: texts[old] for new, old in chosen.items() if old in texts}
    classes, indices = encode(texts, (), notes)
    splits, skipped = {}, list(files.skipped)
    for new, old in chosen.items():
        kept, labels = rows[old], indices.get(new)
        if labels is not None:
            skipped += [f"{paths[kept[at]]}: no label" for at in (labels < 0).nonzero()[0]]
            kept, labels = [kept[at] for at in (labels >= 0).nonzero()[0]], labels[labels >= 0]
        splits[new] = ImageSet(files.train[kept].images, labels)
    return Dataset(splits["train"], splits.get("test"), tuple(classes), skipped=tuple(skipped))
