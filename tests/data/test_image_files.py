import gzip

import numpy as np
import pytest
import torch
from PIL import Image

import oatlab
from data.samples import chw, contents, encoded, flat, folder, numbered, pixels, tar_bytes, tarred
from oatlab import UserError

PICTURE = pixels(1, side=16)[0]
GREY = PICTURE[:, :, 0]


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def load_one(tmp_path, data, name="x.png", **options):
    loaded = oatlab.load(folder(tmp_path / "set", {name: data}), **options)
    return loaded.train.images[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("x.PNG", encoded(PICTURE)),
        ("png.JPEG", encoded(PICTURE)),
        ("no extension", encoded(PICTURE)),
        ("x.dat", encoded(PICTURE, "TIFF")),
        ("x.bmp", encoded(PICTURE, "BMP")),
        ("x.webp", encoded(PICTURE, "WEBP", lossless=True)),
        ("rgba.png", encoded(Image.fromarray(PICTURE).convert("RGBA"))),
        ("palette.png", encoded(Image.fromarray(PICTURE).quantize(256))),
        ("cmyk.tif", encoded(Image.fromarray(PICTURE).convert("CMYK"), "TIFF")),
        ("turned.png", encoded(np.rot90(PICTURE), exif=exif(6))),
        ("mirrored.png", encoded(PICTURE[:, ::-1], exif=exif(2))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_colour_picture_is_the_same_however_it_was_saved(tmp_path, name, data):
    assert np.array_equal(load_one(tmp_path, data, name), PICTURE)


@pytest.mark.parametrize(
    "data",
    [
        encoded(GREY),
        encoded(Image.fromarray(GREY).convert("LA")),
        encoded(GREY.astype(np.uint16) * 257),
        encoded(GREY.astype(np.uint16) * 257, "TIFF"),
        encoded(GREY.astype(np.int32), "TIFF"),
        encoded(GREY.astype(np.float32) / 255, "TIFF"),
    ],
    ids=["grey", "grey-alpha", "16-bit", "16-bit-tiff", "32-bit", "float"],
)
def test_a_grey_picture_is_the_same_however_it_was_saved(tmp_path, data):
    assert np.array_equal(load_one(tmp_path, data), np.dstack([GREY] * 3))


def test_a_turned_cmyk_jpeg_is_upright_and_in_its_own_colours(tmp_path):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16], upright[16:] = (200, 30, 30), (30, 30, 200)
    stored = Image.fromarray(np.rot90(upright)).convert("CMYK")
    loaded = load_one(tmp_path, encoded(stored, "JPEG", quality=95, exif=exif(6)), "x.jpg")
    assert np.abs(loaded.astype(int) - upright).max() <= 3


def test_what_is_transparent_is_white(tmp_path):
    assert (load_one(tmp_path, encoded(np.zeros((8, 8, 4), np.uint8))) == 255).all()


def test_an_odd_size_is_brought_to_the_usual_one_and_announced(tmp_path, capsys):
    files = numbered("a.png", "b.png") | {"c.png": encoded(np.full((30, 50, 3), 2, np.uint8))}
    loaded = oatlab.load(folder(tmp_path, files))
    assert (loaded.train.shape, contents(loaded)) == ((3, 8, 8), [0, 1, 2])
    assert "1 of 3 images were scaled" in capsys.readouterr().out


def test_photographs_become_64_px_unless_a_size_is_given(tmp_path):
    wide = np.zeros((300, 500, 3), np.uint8)
    wide[:, 100:400] = 200  # exactly the central square
    assert (load_one(tmp_path, encoded(wide)) == np.full((64, 64, 3), 200)).all()
    assert load_one(tmp_path, encoded(wide), size=20).shape == (20, 20, 3)


def test_unreadable_images_are_skipped_counted_and_named_at_every_load(tmp_path):
    good = pixels(3)
    files = {
        "a/0.png": b"",
        "a/1.png": encoded(good[0]),
        "a/2.jpg": encoded(pixels(1, side=64)[0], "JPEG")[:1500],
        "b/3.png": encoded(good[1]),
        "b/4.png": "<html>404</html>",
        "b/5.heic": b"\0\0\0\x18ftypheic" + bytes(50),
        "b/6.png": encoded(good[2]),
    }
    path = tarred(tmp_path / "set.tgz", files)
    for _ in range(2):
        with pytest.warns(match=r"skipped 4\. a/0.png: an empty file; a/2.jpg.*b/4.png.*HEIC"):
            loaded = oatlab.load(path)
        assert torch.equal(loaded.train.images, chw(good))
        assert loaded.train.labels.tolist() == [0, 1, 1]


def test_a_compressed_tar_is_never_read_backwards(tmp_path, monkeypatch):
    """Each step back would unpack the archive again from its start."""
    rewinds, rewind = [], gzip._GzipReader._rewind
    monkeypatch.setattr(gzip._GzipReader, "_rewind", lambda r: (rewinds.append(1), rewind(r)))
    tiff = encoded(pixels(1, side=250)[0], "TIFF", compression="tiff_lzw")  # its header comes last
    inner = tar_bytes({f"{n}.tif": tiff for n in range(3)})
    files = {f"a/{n}.tif": tiff for n in range(6)} | {"b.tar": inner, "c.tar": inner}
    assert oatlab.load(tarred(tmp_path / "set.tgz", files)).train.shape == (3, 250, 250)
    assert len(rewinds) <= 2


def test_a_set_with_nothing_readable_is_an_error(tmp_path):
    with pytest.raises(UserError, match=r"no readable training image.*x\.png: not an image"):
        load_one(tmp_path, flat(0)[1:])
