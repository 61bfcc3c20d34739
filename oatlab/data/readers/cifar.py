"""CIFAR-10 and CIFAR-100 as their authors publish them: binary or Python batches."""

import re

import numpy as np

from oatlab.archives import Member
from oatlab.data.readers import arrays
from oatlab.data.readers.pickles import load_arrays
from oatlab.data.readers.source import Source, walk
from oatlab.data.store import Draft
from oatlab.files import decode
from oatlab.messages import UserError

_BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")
_PIXELS = 3 * 32 * 32


def recognises(name: str, head: bytes) -> bool:
    return bool(_BATCH.fullmatch(name.rpartition("/")[2]))


def read(source: Source, names: list[str], draft: Draft) -> None:
    batches, classes = {}, []
    for member in walk(source.path):
        name = member.name.rpartition("/")[2]
        if member.name in names:
            if name in batches:
                raise UserError(f"There are two files named {name}. Load the folder of one.")
            batches[name] = _binary(member) if name.endswith(".bin") else _python(member)
        elif name in ("batches.meta.txt", "fine_label_names.txt"):
            lines = decode(member.read(), name, draft.notes).splitlines()
            classes = [line.strip() for line in lines if line.strip()]
        elif name in ("batches.meta", "meta"):
            meta = load_arrays(member.read(), member.name)
            classes = list(map(str, meta.get("fine_label_names", meta.get("label_names", ()))))
    images, labels = {}, {}
    for split in ("train", "test"):
        files = sorted(name for name in batches if name.startswith("test") == (split == "test"))
        if files:
            pixels, numbers = zip(*map(batches.pop, files), strict=True)
            images[split] = np.concatenate(pixels).reshape(-1, 3, 32, 32)
            labels[split] = np.concatenate(numbers)
    largest = max(int(y.max(initial=0)) for y in labels.values())
    classes = classes or list(map(str, range(largest + 1)))
    arrays.write(images, labels, classes, source.options, draft)


def _binary(member: Member) -> tuple[np.ndarray, np.ndarray]:
    """A record is a label and 3,072 pixels. CIFAR-100 puts its coarse label before them."""
    labels = 1 if "batch" in member.name.rpartition("/")[2] else 2
    if not member.size or member.size % (labels + _PIXELS):
        raise UserError(f"{member.name} is cut short, or is not a CIFAR batch. Copy it again.")
    records = np.frombuffer(member.read(), np.uint8).reshape(-1, labels + _PIXELS)
    return records[:, labels:], records[:, labels - 1]


def _python(member: Member) -> tuple[np.ndarray, np.ndarray]:
    batch = load_arrays(member.read(), member.name)
    images = np.asarray(batch.get("data"))
    labels = np.asarray(batch.get("fine_labels", batch.get("labels")))
    if images.dtype != np.uint8 or labels.ndim != 1 or images.shape != (len(labels), _PIXELS):
        raise UserError(f"{member.name} is not a CIFAR batch: it lacks `data` or `labels`.")
    return images, labels
