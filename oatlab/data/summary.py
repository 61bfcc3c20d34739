"""Counts and statistics of a data set, for `oatlab data`."""

from pathlib import Path
from typing import Any

import numpy as np

from oatlab.data.sets import Dataset, chunks

_MOST_BYTES = 2**30  # of a larger set, evenly spaced images are averaged


def describe(dataset: Dataset) -> dict[str, Any]:
    train, labels = dataset.train, dataset.train.labels
    sample = train.images.numpy()[:: -(-train.images.numel() // _MOST_BYTES)]
    sums = [sample[part].sum((0, 2, 3), np.int64) for part in chunks(len(sample), train.shape)]
    counts = [] if labels is None else labels.bincount(minlength=len(dataset.classes)).tolist()
    return {
        "name": dataset.name,
        "train": len(train),
        "test": len(dataset.test or ()),
        "classes": list(dataset.classes) if counts else [],
        "class_counts": counts,
        "shape": list(train.shape),
        "channel_mean": (np.sum(sums, 0) / (255 * sample[:, 0].size)).tolist(),
        "fingerprint": train.fingerprint,
        "skipped": len(dataset.skipped),
        "skipped_files": list(dataset.skipped),
    }


def bytes_on_disk(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())
