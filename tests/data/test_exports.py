"""Labels and splits that lie beside the images are read, or the load is refused and names them."""

import json

import numpy as np
import pytest

import oatlab
from data.samples import contents, flat, folder, numbered, parquet_bytes, tar_bytes
from oatlab import UserError

FLAT = numbered(*(f"images/p{n}.png" for n in range(4)))
IN_CLASSES = numbered("cat/p0.png", "cat/p1.png", "sea lion/p2.png", "sea lion/p3.png")
COCO = json.dumps({"images": [{"id": 1, "file_name": "p0.png"}], "annotations": []})
VOC = "<annotation><filename>p0.png</filename><object><name>cat</name></object></annotation>"
TASKS = json.dumps([{"data": {"image": "/data/upload/1/8f3a-p0.png"}, "annotations": []}])
EXPORTS = {
    "COCO": (FLAT, "result.json", COCO),
    "COCO in two folders": (numbered("day/p0.png", "night/p1.png"), "result.json", COCO),
    "VOC": (FLAT, "Annotations/p0.xml", VOC),
    "VOC with masks": (numbered("JPEGImages/p0.png", "SegmentationClass/p0.png"), "p0.xml", VOC),
    "YOLO": (numbered("images/train/a.png", "images/val/b.png"), "labels/val/b.txt", "0 .5 .5 1 1"),
    "Darknet": (FLAT, "images/p0.txt", "1 0.5 0.5 0.2 0.2\r\n0 0.1 0.1 0.1 0.1"),
    "Label Studio": (FLAT, "project-1.json", TASKS),
    "Label Studio's CSV": (FLAT, "project-1.csv", "annotation_id,choice,image\n1,cat,8f3a-p0.png"),
    "LabelMe": (FLAT, "images/p0.json", '{"version": "5.2", "shapes": [{"label": "cat"}]}'),
    "CVAT": (FLAT, "job.xml", '<annotations><image name="p0.png"><tag label="cat"/></image>'),
    "a mapping": (FLAT, "data.json", json.dumps({"p0": "cat", "p1": "dog"}).encode("utf-16")),
    "a workbook": (FLAT, "animals.xlsx", b"PK\3\4"),
    "a list of several columns": (FLAT, "test.txt", "p0 1 1 4\np1 2 1 5"),
    "splits in JSON": (IN_CLASSES, "meta/test.json", '{"cat": ["cat/p0"]}'),
    "splits by id": (IN_CLASSES, "train_test_split.txt", "1 0\n2 1"),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_is_refused_by_name_and_a_function_loads_it(tmp_path, export):
    images, name, content = EXPORTS[export]
    path = folder(tmp_path, images | {name: content})
    with pytest.raises(UserError, match=f"{name}.*label=lambda"):
        oatlab.load(path)
    assert oatlab.load(path, label=lambda path: None).classes == ()


@pytest.mark.parametrize(
    ("images", "name", "content"),
    [
        (FLAT, "README.txt", "No labels. p0.png is by Ada."),
        (FLAT, "dataset-metadata.json", '{"title": "Views", "licenses": [{"name": "CC0"}]}'),
        (FLAT, "images/p0.txt", "3 dogs on a beach"),
        (FLAT, "images/p0.png.json", '{"title": "p0.png", "imageViews": "2"}'),
        (IN_CLASSES, "cat/p0.xml", VOC),
        (IN_CLASSES, "labels.json", '{"0": "cat", "1": "sea lion"}'),
        (IN_CLASSES, "val_loss.csv", "epoch,loss\n1,0.5"),
    ],
    ids=range(7),
)
def test_other_files_change_nothing(tmp_path, images, name, content):
    expected = contents(oatlab.load(folder(tmp_path, images)))
    assert contents(oatlab.load(folder(tmp_path, {name: content}))) == expected


@pytest.mark.parametrize(
    "places",
    [
        ["fold1/cat", "fold2/dog"],
        ["Fold 1", "Fold 2"],
        ["0/cat", "0/dog", "1/cat", "1/dog"],
        ["a/train/cat", "a/test/cat", "b/train/cat", "b/test/cat"],
        ["cat", "dog", "test"],
        ["train", "assets"],
    ],
)
def test_folds_and_splits_never_become_classes(tmp_path, places):
    with pytest.raises(UserError, match="label=lambda"):
        oatlab.load(folder(tmp_path, numbered(*(f"{p}/{n}.png" for n, p in enumerate(places)))))


def test_flat_splits_beside_another_folder_and_a_column_of_folds_are_no_classes(tmp_path):
    files = numbered("train/a.png", "test/b.png", "assets/c.png")
    loaded = oatlab.load(folder(tmp_path / "a", files))
    assert (contents(loaded), contents(loaded, "test")) == ([0], [1])
    path = folder(tmp_path / "b", FLAT | {"a.csv": "file,fold\np0.png,0\np1.png,1"})
    assert oatlab.load(path).classes == ()


def test_bare_lists_of_paths_give_the_split(tmp_path):
    lists = {"meta/train.txt": "cat/p0\nsea lion/p2", "meta/test.txt": "cat/p1\nsea lion/p3"}
    loaded = oatlab.load(folder(tmp_path, IN_CLASSES | lists))
    assert contents(loaded) == [(0, "cat"), (2, "sea lion")]
    assert contents(loaded, "test") == [(1, "cat"), (3, "sea lion")]


def with_splits(kind, splits):
    if kind == "parquet":
        return {"a.parquet": parquet_bytes(FLAT.values(), list("abab"), split=splits)}
    rows = [f"{name},{y},{split}" for name, y, split in zip(FLAT, "abab", splits, strict=True)]
    return FLAT | {"a.csv": "\n".join(["file,label,split", *rows])}


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_splits_numbered_0_1_2_are_read_and_other_numbers_refused(tmp_path, kind):
    loaded = oatlab.load(folder(tmp_path / "good", with_splits(kind, [0, 0, 1, 2])))
    assert (contents(loaded), contents(loaded, "test")) == ([(0, "a"), (1, "b")], [(3, "b")])
    for number, splits in enumerate([[1, 1, 1, 0], [1, 1, 2, 3], [0, 0, 3, 4], list("aabb")]):
        with pytest.raises(UserError, match=f"a.{kind}.*train, val or test"):
            oatlab.load(folder(tmp_path / str(number), with_splits(kind, splits)))


def test_an_array_of_splits_is_not_ignored(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.zeros((2, 8, 8), np.uint8), y=[0, 1], split=[0, 2])
    with pytest.raises(UserError, match="split is not read"):
        oatlab.load(tmp_path / "a.npz")


def test_webdataset_shards_are_no_classes(tmp_path):
    def shard(grey, suffix, text):
        return tar_bytes({"001.png": flat(grey), f"001.{suffix}": text})

    names = ["pets-train-000.tar", "pets-train-001.tar", "pets-val-000.tar"]
    shards = {name: shard(n, "cls", "0\n" if n else "2") for n, name in enumerate(names)}
    loaded = oatlab.load(folder(tmp_path / "a", shards))
    assert (contents(loaded), contents(loaded, "test")) == ([(0, "2"), (1, "0")], [(2, "0")])
    assert contents(oatlab.load(tmp_path / "a" / names[0])) == [(0, "2")]
    captioned = {f"0000{n}.tar": shard(n, "txt", "a red door") for n in range(3)}
    assert contents(oatlab.load(folder(tmp_path / "b", captioned))) == [0, 1, 2]
