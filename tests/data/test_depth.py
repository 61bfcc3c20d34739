"""Images of more than 8 bits keep their contrast, on one scale for the whole set."""

import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

import oatlab
from data.samples import chw, encoded, folder, parquet_bytes, pixels, tarred

# The second image is the darker, and stays so.
COLOUR = pixels(2) // np.array([1, 4], np.uint8).reshape(2, 1, 1, 1)
COLOUR[0, 0, :2] = [[0], [255]]
GREY = COLOUR[..., 0]


def colour_png(values):
    """Pillow cannot write 16-bit colour."""
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )


def colour_tiff(values, compression):
    data = values.astype("<u2").tobytes()
    data = zlib.compress(data) if compression == 8 else data
    tags = {256: 8, 257: 8, 258: 16, 259: compression, 262: 2, 273: 128, 277: 3, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return (b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries).ljust(128, b"\0") + data


@pytest.mark.parametrize(("black", "step"), [(0, 257), (0, 16), (30_000, 4), (0, 1)])
@pytest.mark.parametrize("kind", ["png", "tiff", "float", "parquet", "npy", "torch"])
def test_grey(tmp_path, kind, black, step):
    values = GREY.astype(np.uint16) * step + black
    if kind == "npy":
        np.save(source := tmp_path / "x.npy", values)
    elif kind == "torch":
        source = torch.utils.data.Subset(list(map(Image.fromarray, values)), [0, 1])
    elif kind == "parquet":
        source = folder(tmp_path, {"a.parquet": parquet_bytes(values)})
    else:
        values = values.astype(np.float32) / 1000 - 5 if kind == "float" else values
        files = {str(n): encoded(v, kind.replace("float", "tiff")) for n, v in enumerate(values)}
        source = tarred(tmp_path / "set.tgz", files)
    assert np.array_equal(oatlab.load(source).train.images[:, 0], GREY)


@pytest.mark.parametrize("step", [257, 4])
@pytest.mark.parametrize(
    "write", [colour_png, lambda v: colour_tiff(v, 1), lambda v: colour_tiff(v, 8)]
)
def test_colour(tmp_path, write, step):
    files = {f"{n}.png": write(image.astype(np.uint16) * step) for n, image in enumerate(COLOUR)}
    assert torch.equal(oatlab.load(folder(tmp_path, files), size=8).train.images, chw(COLOUR))


def test_a_stretch_is_announced_and_a_damaged_file_does_not_stop_it(tmp_path, capsys):
    good = encoded(GREY[0].astype(np.uint16) * 16)
    with pytest.warns(match="skipped 1"):
        oatlab.load(folder(tmp_path, {"a.png": good, "b.png": good[:-60]}))
    assert "from 0 to 4080" in capsys.readouterr().out
