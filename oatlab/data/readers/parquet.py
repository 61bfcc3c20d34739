"""Parquet files with a column of encoded images, as Hugging Face publishes them."""

import contextlib
import io
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oatlab.archives import ExpansionLimit
from oatlab.cells import plain
from oatlab.data import decoding
from oatlab.data.fitting import Options
from oatlab.data.layout import choose_splits, some, split_in, split_named
from oatlab.data.progress import progress
from oatlab.data.readers.array_files import Files
from oatlab.data.readers.labels import SPLIT_COLUMNS, encode, label_columns
from oatlab.data.store import Draft
from oatlab.messages import UserError


class _Table:
    """One file: each row's split and label are held, and its images are streamed."""

    def __init__(self, name: str, path: Path, options: Options) -> None:
        self.name, self.path = name, path
        metadata, schema = pq.read_metadata(path), pq.read_schema(path)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups) + 256 * metadata.num_rows
        ExpansionLimit(name, path.stat().st_size).add(unpacked)
        images = [field.name for field in schema if _holds_images(field.type)]
        labels = [schema.names[at] for at in label_columns(schema.names) if options.labels]
        if len(images) != 1 or len(labels) > 1:
            raise UserError(
                f"{name} needs one column of encoded images (PNG or JPEG bytes), and at most one "
                f"called `label`. Its columns are: {some(schema.names, 12)}."
            )
        self.column = images[0]
        self.labels = self._values(labels[0]) if labels else [None] * metadata.num_rows
        self.classes = _class_names(schema, labels[0]) if labels else []
        if self.classes:  # Hugging Face writes -1 for a label that is withheld
            self.labels = [None if label == -1 else label for label in self.labels]
        self.splits: list[Any] = [split_in(name) or "train"] * metadata.num_rows
        for column in schema.names:
            if plain(column) in SPLIT_COLUMNS:
                named = [split_named(str(value)) for value in self._values(column)]
                self.splits = named if all(named) else self.splits

    def _values(self, column: str) -> list[Any]:
        return pq.read_table(self.path, columns=[column])[column].to_pylist()

    def images(self) -> Iterator[bytes]:
        with pq.ParquetFile(self.path) as file:
            for batch in file.iter_batches(256, columns=[self.column]):
                for cell in batch.column(0).to_pylist():
                    yield (cell["bytes"] if isinstance(cell, dict) else cell) or b""


def read(files: Files, options: Options, draft: Draft) -> None:
    try:
        _read([_Table(name, files[name][0], options) for name in sorted(files)], options, draft)
    except pa.ArrowException as error:
        raise UserError(f"A Parquet file is damaged or cut short ({error}).") from None


def _read(tables: list[_Table], options: Options, draft: Draft) -> None:
    labelled: dict[str, bool] = {}
    for table in tables:
        for split, label in zip(table.splits, table.labels, strict=True):
            labelled[split] = labelled.get(split, False) or label is not None
    if not labelled or len({tuple(table.classes) for table in tables if table.classes}) > 1:
        raise UserError("The Parquet files are empty, or belong to different data sets.")
    used = {source: split for split, source in choose_splits(labelled, draft.notes).items()}
    side = options.size
    size = (side, side) if side else decoding.choose_size(_sizes(tables), draft.notes)

    def rows() -> Iterator[tuple[tuple[_Table, int], bytes | str]]:
        for table in tables:
            for row, data in enumerate(table.images()):
                if table.splits[row] in used:
                    lacking = labelled[table.splits[row]] and table.labels[row] is None
                    yield (table, row), "no label" if lacking else data

    labels: dict[str, list[Any]] = {}
    decoded = decoding.decode_all(
        rows(), size, lambda _, image: decoding.scaled(image, size, options.squash)
    )
    for (table, row), pixels in progress("Decoding", sum(len(t.splits) for t in tables), decoded):
        if isinstance(pixels, str):
            draft.skipped.append(f"{table.name}, row {row}: {pixels}")
            continue
        draft.append(used[table.splits[row]], pixels)
        if table.labels[row] is not None:
            labels.setdefault(used[table.splits[row]], []).append(table.labels[row])
    arrays = {split: np.fromiter(values, object) for split, values in labels.items()}
    draft.classes, indices = encode(arrays, max((table.classes for table in tables), key=len))
    for split, values in indices.items():
        draft.splits[split].labels = values


def _sizes(tables: list[_Table]) -> Counter[tuple[int, int]]:
    sizes: Counter[tuple[int, int]] = Counter()
    with decoding.own_limits():
        for data in (data for table in tables for data in table.images()):
            with contextlib.suppress(Exception):  # reported when it is decoded
                sizes[decoding.upright_size(decoding.open_image(io.BytesIO(data)))] += 1
    return sizes


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" for field in kind)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _class_names(schema: pa.Schema, column: str) -> list[str]:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return list(map(str, features[column]["names"]))
    return []
