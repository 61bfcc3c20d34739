import numpy as np
import pytest
import torch

import oatlab
from data.samples import chw, pixels
from oatlab import Dataset, ImageSet
from oatlab.data import as_ood, fit, store

RAMP = 2 * np.arange(96, dtype=np.uint8)


@pytest.fixture
def crops(tmp_path):
    """Red gives a pixel's column in its photograph, green its row, and blue the photograph."""
    photographs = np.stack(
        [np.broadcast_arrays(RAMP, RAMP[:, None], np.uint8(n)) for n in range(3)]
    )
    with store.writing(tmp_path / "crops") as draft:
        draft.classes, draft.crops = ("cat", "tree", "rock"), {"count": 10, "side": 64}
        draft.append("train", photographs)
        draft.splits["train"].labels = np.arange(3)
    return oatlab.load(tmp_path / "crops")


def test_crops_are_different_squares_that_are_never_enlarged(crops):
    images = crops.train.take(slice(None))
    assert images.shape == (30, 3, 64, 64) and len(images.unique(dim=0)) == 30
    assert images[:, 2, 0, 0].tolist() == crops.train.labels.tolist() == sorted([0, 1, 2] * 10)
    widths, heights = ((images[:, :2, -1, -1] - images[:, :2, 0, 0]) / 2).T
    assert (widths - heights).abs().max() <= 1
    assert 63 <= widths.min() < 70 < 88 < widths.max() <= 95
    assert torch.equal(crops.train[[17, 4]].images, images[[17, 4]])


def test_dropping_classes_and_resizing_write_no_copy(crops, cache, monkeypatch):
    monkeypatch.setattr("oatlab.data.fitting._IN_MEMORY", 0)
    images = ImageSet(chw(pixels(8, side=32)), [0, 1] * 4)
    ood = as_ood(crops, Dataset(images[:4], images[4:], ("cat", "dog")))
    assert not list(cache.rglob("*.npy"))
    resized = fit(ImageSet(crops.train[10:].images), (3, 32, 32))
    assert (ood.take(slice(None)).int() - resized.images).abs().max() <= 3
    subsets = crops.train, crops.train[1:], crops.train.with_labels(None), ood, ood[:5], ood[5:10]
    assert len({subset.fingerprint for subset in subsets}) == 6
