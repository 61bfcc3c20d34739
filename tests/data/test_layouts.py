import random
import unicodedata

import pytest
import torch
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import pil_to_tensor

import oatlab
from data.samples import contents, encoded, flat, folder, numbered, pixels, tarred, zipped
from oatlab import UserError

SPLIT = numbered("train/cat/a.png", "train/cat/b.png", "train/dog/a.png", "test/dog/a.png")
TRAIN, TEST = [(0, "cat"), (1, "cat"), (2, "dog")], [(3, "dog")]
WRITERS = {"folder": folder, "zip": zipped, "tar": tarred}


def load(tmp_path, files, kind="folder"):
    return oatlab.load(WRITERS[kind](tmp_path / "set", files))


@pytest.mark.parametrize("kind", WRITERS)
def test_random_trees_agree_with_torchvision_in_any_container_and_order(tmp_path, kind):
    draw = random.Random(0)
    names = [f"{draw.choice(['b', 'Z', 'é', 'a b'])}/{number}.png" for number in range(150)]
    files = dict(zip(names, map(encoded, pixels(150)), strict=True))
    expected = ImageFolder(folder(tmp_path / "clean", files), transform=pil_to_tensor)
    loaded = load(tmp_path, dict(draw.sample(list(files.items()), 150)), kind)
    assert list(loaded.classes) == expected.classes
    assert loaded.train.labels.tolist() == expected.targets
    assert torch.equal(loaded.train.images, torch.stack([image for image, _ in expected]))


@pytest.mark.parametrize("kind", WRITERS)
def test_litter_is_neither_a_class_nor_an_image(tmp_path, kind):
    litter = {
        "wrapper/train/.ipynb_checkpoints/a-checkpoint.png": flat(9),
        "wrapper/train/cat/.ipynb_checkpoints/a-checkpoint.png": flat(9),
        "__MACOSX/wrapper/train/cat/._a.png": b"\0\5\x16\7",
        "wrapper/train/cat/._x.jpg": b"\0\5\x16\7",
        "wrapper/train/.DS_Store": b"\0\0\0\1Bud1",
        "wrapper/train/dog/Thumbs.db": flat(9),
        "wrapper/train/dog/desktop.ini": "[x]",
        "wrapper/README.md": "# My set",
    }
    loaded = load(
        tmp_path, {f"wrapper/{name}": data for name, data in SPLIT.items()} | litter, kind
    )
    assert (contents(loaded), contents(loaded, "test"), loaded.skipped) == (TRAIN, TEST, ())


def test_a_class_missing_from_the_test_folder_keeps_the_training_labels(tmp_path):
    assert load(tmp_path, SPLIT).test.labels.tolist() == [1]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/{}", "val/{}"),
        ("Train/{}", "valid/{}"),
        ("training_set/{}", "validation/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("a/b/train/{}/images", "a/b/TEST/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_names_of_splits(tmp_path, train, test):
    places = [train.format("cat"), train.format("cat"), train.format("dog"), test.format("dog")]
    loaded = load(tmp_path, numbered(*(f"{place}/{n}.png" for n, place in enumerate(places))))
    assert (contents(loaded), contents(loaded, "test")) == (TRAIN, TEST)


def test_test_is_preferred_to_val_unless_it_has_no_labels(tmp_path, capsys):
    assert contents(load(tmp_path, SPLIT | {"val/cat/a.png": flat(7)}, "zip"), "test") == TEST
    assert "val split is not used" in capsys.readouterr().out
    files = {name.replace("test", "val"): data for name, data in SPLIT.items()}
    assert contents(load(tmp_path, files | {"test/x.png": flat(7)}, "zip"), "test") == TEST
    assert "test split is not used" in capsys.readouterr().out


@pytest.mark.parametrize("prefix", ["", "train/"])
def test_a_class_may_be_called_train(tmp_path, prefix):
    loaded = load(tmp_path, numbered(*(f"{prefix}{c}/1.png" for c in ("bus", "car", "train"))))
    assert (loaded.classes, loaded.test) == (("bus", "car", "train"), None)


def test_a_flat_folder_has_no_labels(tmp_path):
    loaded = load(tmp_path, numbered("photos/a.png", "photos/b.PNG", "photos/c"))
    assert (contents(loaded), loaded.classes) == ([0, 1, 2], ())


def test_numbered_classes_are_in_numeric_order(tmp_path):
    assert load(tmp_path, numbered("10/a.png", "2/a.png", "0/a.png")).classes == ("0", "2", "10")


def test_names_from_a_mac_and_from_windows(tmp_path):
    mac = unicodedata.normalize("NFD", "train/café/猫.png")
    loaded = load(tmp_path, numbered(mac, "train\\thé\\1.png", "test/café/1.png"), "zip")
    assert contents(loaded) + contents(loaded, "test") == [(0, "café"), (1, "thé"), (2, "café")]


def test_equal_names_and_sizes_in_two_classes_are_not_a_nested_copy(tmp_path):
    files = {f"{c}/{n}.bmp": encoded(pixels(1)[0], "BMP") for c in "ab" for n in range(3)}
    assert len(load(tmp_path, files).train) == 6


def test_a_loose_image_is_named_and_left_out(tmp_path):
    with pytest.warns(match=r"cover\.png: not in a class folder"):
        assert contents(load(tmp_path, SPLIT | {"cover.png": flat(9)})) == TRAIN


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["train/a/1.png", "train/b/1.png", "test/c/1.png"], "training images lack: c"),
        (["1.png", "2.png", "3.png", "cat/4.png"], "class is unclear"),
        (["train/a/1.png", "train/b/1.png", "extra/2.png"], "a split or a class"),
        (["train/a/1.png", "training/a/1.png", "test/a/1.png"], "the same split"),
    ],
)
def test_an_ambiguous_layout_is_refused_with_its_cause(tmp_path, names, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path, numbered(*names))


def test_a_folder_that_holds_one_archive_is_that_archive(tmp_path):
    (tmp_path / "outer").mkdir()
    zipped(tmp_path / "outer/archive.zip", SPLIT)
    assert contents(oatlab.load(tmp_path / "outer")) == TRAIN


def test_mistaken_sources(tmp_path):
    (tmp_path / "empty").mkdir()
    page = folder(tmp_path, {"set.zip": "<!DOCTYPE html><html>Sign in"}) / "set.zip"
    notes = folder(tmp_path / "notes", {"a.doc": "text"})
    for source, cause in [
        ("cifar-10", "Did you mean cifar10"),
        ("", "not a catalogue name"),
        (tmp_path / "empty", "empty"),
        (page, "web page"),
        (notes, "No images were found in a.doc"),
        (pixels(2), "ImageSet"),
    ]:
        with pytest.raises(UserError, match=cause):
            oatlab.load(source)
    with pytest.raises(UserError, match="whole number of pixels"):
        oatlab.load("noise", size=0)
