"""Whole-number labels keep their values, and -1 is no class, in every format that holds labels."""

import gzip
import json

import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset

import oatlab
from data.samples import contents, flat, folder, numbered, parquet_bytes, zipped
from oatlab import UserError


def greys(count):
    return np.arange(count, dtype=np.uint8)[:, None, None].repeat(8, 1).repeat(8, 2)


def idx(array):
    array = np.asarray(array, np.uint8)
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">i4").tobytes() + array.tobytes()


def written(kind, labels, path):
    """A source whose image i is the grey i and has labels[i]."""
    images, pictures = greys(len(labels)), {f"p{i}.png": flat(i) for i in range(len(labels))}
    if kind == "torch":
        return TensorDataset(torch.tensor(images[:, None]), torch.tensor(labels))
    if kind == "npz":
        np.savez(path / "set.npz", x=images, y=labels)
        return path / "set.npz"
    rows = list(zip(pictures, labels, strict=True))
    headings = ",".join(["label", *(f"pixel{i}" for i in range(64))])
    files = {
        "parquet": {"set.parquet": parquet_bytes(images, labels)},
        "csv": pictures | {"a.csv": "file,label\n" + "".join(f"{f},{y}\n" for f, y in rows)},
        "jsonl": pictures
        | {"metadata.jsonl": "\n".join(json.dumps({"file_name": f, "label": y}) for f, y in rows)},
        "pixels": {
            "a.csv": "\n".join([headings, *(f"{y}" + f",{i}" * 64 for i, y in enumerate(labels))])
        },
    }
    return folder(path, files[kind])


def labels_by_image(dataset):
    pairs = zip(dataset.train.images[:, 0, 0, 0].tolist(), dataset.train.labels, strict=True)
    return {grey: int(label) for grey, label in pairs}


KINDS = ["torch", "npz", "parquet", "csv", "jsonl", "pixels"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("labels", [[0, 2, 2, 0], [5, 3, 3, 5]])
def test_labels_keep_their_values_when_a_class_is_absent(tmp_path, kind, labels):
    loaded = oatlab.load(written(kind, labels, tmp_path))
    assert labels_by_image(loaded) == dict(enumerate(labels))
    assert len(loaded.classes) == max(labels) + 1


@pytest.mark.parametrize("kind", KINDS)
def test_minus_one_is_no_class(tmp_path, kind):
    with pytest.warns(match="skipped 2.*no label"):
        loaded = oatlab.load(written(kind, [-1, 1, 0, -1, 2], tmp_path))
    assert (labels_by_image(loaded), loaded.classes) == ({1: 1, 2: 0, 4: 2}, ("0", "1", "2"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_set_of_nothing_but_minus_one_is_unlabelled(tmp_path, kind):
    loaded = oatlab.load(written(kind, [-1] * 3, tmp_path))
    assert (contents(loaded), loaded.classes) == ([0, 1, 2], ())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pair", [(-1, 1), (1, 2), (2019, 10**9)])
def test_labels_that_are_no_indices_are_renumbered_aloud(tmp_path, capsys, kind, pair):
    loaded = oatlab.load(written(kind, [*pair, *pair], tmp_path))
    if (kind, pair) == ("torch", (1, 2)):  # PyTorch's labels always count from 0
        assert labels_by_image(loaded) == {0: 1, 1: 2, 2: 1, 3: 2}
    else:
        assert labels_by_image(loaded) == {0: 0, 1: 1, 2: 0, 3: 1}
        assert loaded.classes == tuple(map(str, pair))
        assert "renumbered" in capsys.readouterr().out


def test_a_test_split_whose_labels_are_withheld_is_not_used(tmp_path):
    x = greys(2)
    np.savez(tmp_path / "a.npz", x_train=x, y_train=[0, 1], x_test=x, y_test=[np.nan, -1])
    assert oatlab.load(tmp_path / "a.npz").test is None


def test_a_set_with_an_absent_class_trains(tmp_path):
    target = oatlab.load(written("npz", [0, 2] * 20, tmp_path))
    run = oatlab.Run(oatlab.Config(steps=1, width=2, train_size=16, batch_size=4), target)
    run.step()
    assert run.model(torch.zeros(2, 1, 8, 8)).shape == (2, 3)


def test_items_may_be_dicts_and_a_set_too_large_for_memory_is_refused():
    class Items(torch.utils.data.Dataset):
        def __init__(self, count):
            self.count = count

        def __len__(self):
            return self.count

        def __getitem__(self, index):
            return {"id": 7, "image": greys(2)[index % 2], "label": index % 2}

    assert labels_by_image(oatlab.load(Items(2))) == {0: 0, 1: 1}
    with pytest.raises(UserError, match="memory"):
        oatlab.load(Items(10**7), size=1024)


MNIST = {
    "train-images-idx3-ubyte": idx(greys(3)),
    "train-labels-idx1-ubyte": idx([2, 0, 1]),
    "t10k-images-idx3-ubyte": idx(greys(1)),
    "t10k-labels-idx1-ubyte": idx([1]),
}
PACKED = {f"{name}.gz": gzip.compress(data) for name, data in MNIST.items()}


@pytest.mark.parametrize(
    "files",
    [
        PACKED,
        {f"MNIST/raw/{name}": data for name, data in (MNIST | PACKED).items()},
        {name.replace("-idx", ".idx"): data for name, data in MNIST.items()},
    ],
)
def test_mnist_as_published_and_as_torchvision_and_kaggle_keep_it(tmp_path, files):
    for path in (folder(tmp_path / "set", files), zipped(tmp_path / "set.zip", files)):
        loaded = oatlab.load(path)
        assert contents(loaded) == [(0, "2"), (1, "0"), (2, "1")]
        assert contents(loaded, "test") == [(0, "1")]


def test_mnist_and_emnist_agree_with_torchvision(tmp_path):
    from torchvision.datasets.mnist import read_image_file

    data = idx(np.random.default_rng(0).integers(0, 256, (3, 8, 8)))
    names = ["train-images-idx3-ubyte", "emnist-digits-train-images-idx3-ubyte"]
    mnist, emnist = (folder(tmp_path, {name: data}) / name for name in names)
    assert torch.equal(oatlab.load(mnist).train.images[:, 0], read_image_file(str(mnist)))
    assert torch.equal(oatlab.load(emnist).train.images[:, 0], read_image_file(str(mnist)).mT)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("train-images-idx3-ubyte", MNIST["train-images-idx3-ubyte"][:-1], "cut short"),
        ("train-images-idx3-ubyte", PACKED["train-images-idx3-ubyte.gz"][:-9], "cut short"),
        ("train-images-idx3-ubyte", b"\0\0\x08\x03" + b"\xff" * 12, "limit"),
        ("train-labels-idx1-ubyte", idx([0, 1]), "3 images but 2 labels"),
        ("other/train-labels-idx1-ubyte", idx([0, 1, 1]), "several sets"),
    ],
    ids=range(5),
)
def test_a_bad_idx_file_is_named(tmp_path, name, data, cause):
    with pytest.raises(UserError, match=cause):
        oatlab.load(folder(tmp_path, MNIST | {name: data}))


def test_a_class_name_of_a_cifar_batch_may_have_a_space(tmp_path):
    batch = b"".join(bytes([label]) + bytes([label]) * 3072 for label in (0, 1))
    files = {"data_batch_1.bin": batch, "batches.meta.txt": "polar bear\r\nfox \r\n\r\n"}
    assert contents(oatlab.load(folder(tmp_path, files))) == [(0, "polar bear"), (1, "fox")]


def test_a_test_class_in_another_case_is_the_training_class(tmp_path):
    files = numbered("train/cat/0.png", "train/sea lion/0.png", "test/Sea_Lion/0.png")
    assert contents(oatlab.load(folder(tmp_path / "set", files)), "test") == [(2, "sea lion")]
    x = greys(2)
    np.savez(tmp_path / "a.npz", x_train=x, y_train=["a", "b"], x_test=x, y_test=["B", "A"])
    assert oatlab.load(tmp_path / "a.npz").test.labels.tolist() == [1, 0]


def test_two_spellings_of_a_training_class_are_refused_at_every_load(tmp_path):
    path = zipped(tmp_path / "set.zip", numbered("cat/0.png", "Cat/1.png", "dog/2.png"))
    for source in (path, path, written("npz", ["cat", "Cat"], tmp_path)):
        with pytest.raises(oatlab.UserError, match="'Cat', 'cat' differ only in case"):
            oatlab.load(source)
    assert len(oatlab.load(path, label=lambda file: file.parent.name).classes) == 3


@pytest.mark.parametrize("labels", [["0.0e+00", "-1.000e+00", "2E+00"], ["0", "−1", "2,0"]])
def test_other_spellings_of_whole_numbers(tmp_path, labels):
    with pytest.warns(match="skipped 1"):
        loaded = oatlab.load(written("csv", [f'"{label}"' for label in labels], tmp_path))
    assert labels_by_image(loaded) == {0: 0, 2: 2}


def test_tables_of_pixels_with_a_title_and_another_separator(tmp_path):
    headings = "; ".join(["Label", *(f"{r}x{c}" for r in range(5) for c in range(5))])
    text = f"Digits, by hand\r\n\r\n{headings}\r\n" + "; ".join(map(str, [0, *range(100, 125)]))
    loaded = oatlab.load(folder(tmp_path, {"mnist_train.csv": text, "mnist_test.csv": text}))
    assert loaded.test.images[0, 0].tolist() == np.arange(100, 125).reshape(5, 5).tolist()
    assert loaded.train.labels.tolist() == [0]
    assert oatlab.load(tmp_path / "mnist_train.csv").test is None
