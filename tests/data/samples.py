"""Small sets that the tests write, in the layouts that users have."""

import io
import tarfile
import zipfile

import numpy as np
import torch
from PIL import Image


def pixels(count, side=8, seed=0):
    """Random N×H×W×C bytes."""
    return np.random.default_rng(seed).integers(0, 256, (count, side, side, 3), np.uint8)


def chw(images):
    return torch.tensor(np.asarray(images)).permute(0, 3, 1, 2)


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, format, **options
    )
    return file.getvalue()


def flat(value, side=8):
    """A PNG of one grey, so that a test can tell which file an image came from."""
    return encoded(np.full((side, side, 3), value, np.uint8))


def numbered(*names):
    return {name: flat(number) for number, name in enumerate(names)}


def contents(dataset, split="train"):
    """[(the grey of a flat image, its class)]."""
    part = getattr(dataset, split)
    greys = part.images[:, 0, 0, 0].tolist()
    if part.labels is None:
        return greys
    return [(grey, dataset.classes[label]) for grey, label in zip(greys, part.labels, strict=True)]


def folder(path, files):
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def tar_bytes(files, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, data in files.items():
            data = data.encode() if isinstance(data, str) else data
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def tarred(path, files, mode="w:gz"):
    path.write_bytes(tar_bytes(files, mode))
    return path


def parquet_bytes(images, labels=None, names=None, **columns):
    """As Hugging Face writes an image data set."""
    import json

    import pyarrow as pa
    import pyarrow.parquet as pq

    cells = [{"bytes": i if isinstance(i, bytes) else encoded(i), "path": None} for i in images]
    table = pa.table({"img": cells, **({} if labels is None else {"label": labels}), **columns})
    if names:
        features = {"label": {"names": list(names), "_type": "ClassLabel"}}
        info = json.dumps({"info": {"features": features}})
        table = table.replace_schema_metadata({"huggingface": info})
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()
