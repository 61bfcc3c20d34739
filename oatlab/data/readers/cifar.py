"""CIFAR-10 and CIFAR-100 as their authors publish them: binary or Python batches."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from oatlab.archives import Member
from oatlab.data.fitting import Options, resize
from oatlab.data.readers.listing import walk
from oatlab.data.readers.pickles import load_arrays
from oatlab.data.store import Draft
from oatlab.files import decode
from oatlab.messages import UserError

_BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")
_PIXELS = 3 * 32 * 32


def recognises(names: Iterable[str]) -> bool:
    return any(_BATCH.fullmatch(name.rpartition("/")[2]) for name in names)


def read(path: Path, options: Options, draft: Draft) -> None:
    batches = {}
    for member in walk(path):
        name = member.name.rpartition("/")[2]
        if _BATCH.fullmatch(name):
            if name in batches:
                raise UserError(f"There are two files named {name}. Load the folder of one.")
            batches[name] = _binary(member) if name.endswith(".bin") else _python(member)
        elif name in ("batches.meta.txt", "fine_label_names.txt"):
            draft.classes = decode(member.read(), name, draft.notes).split()
        elif name in ("batches.meta", "meta"):
            with member.open() as file:
                meta = load_arrays(file, member.name)
            draft.classes = list(
                map(str, meta.get("fine_label_names", meta.get("label_names", ())))
            )
    side = options.size or 32
    if all(name.startswith("test") for name in batches):
        batches = {"train": next(iter(batches.values()))}
    for split in ("train", "test"):
        names = sorted(name for name in batches if name.startswith("test") == (split == "test"))
        for name in names:
            images = torch.tensor(batches[name][0]).view(-1, 3, 32, 32)
            for part in images.split(1000):
                draft.append(split, resize(part, (3, side, side)).numpy())
        if names:
            draft.splits[split].labels = np.concatenate([batches[name][1] for name in names])
    largest = max(int(labels.max(initial=0)) for _, labels in batches.values())
    draft.classes = draft.classes or list(map(str, range(largest + 1)))
    if largest >= len(draft.classes):
        raise UserError(f"A batch has the label {largest}, so it is damaged. Copy it again.")


def _binary(member: Member) -> tuple[np.ndarray, np.ndarray]:
    """A record is a label and 3,072 pixels. CIFAR-100 puts its coarse label before them."""
    labels = 1 if "batch" in member.name.rpartition("/")[2] else 2
    if not member.size or member.size % (labels + _PIXELS):
        raise UserError(f"{member.name} is cut short, or is not a CIFAR batch. Copy it again.")
    records = np.frombuffer(member.read(), np.uint8).reshape(-1, labels + _PIXELS)
    return records[:, labels:], records[:, labels - 1]


def _python(member: Member) -> tuple[np.ndarray, np.ndarray]:
    with member.open() as file:
        batch = load_arrays(file, member.name)
    images = np.asarray(batch.get("data"))
    labels = np.asarray(batch.get("fine_labels", batch.get("labels")))
    if images.dtype != np.uint8 or labels.ndim != 1 or images.shape != (len(labels), _PIXELS):
        raise UserError(f"{member.name} is not a CIFAR batch: it lacks `data` or `labels`.")
    return images, labels
