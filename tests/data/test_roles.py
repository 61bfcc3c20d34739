import warnings

import pytest
import torch

import oatlab
from data.samples import chw, pixels
from oatlab import Dataset, ImageSet, UserError
from oatlab.data import as_ood, as_target
from oatlab.data.catalogue import CIFAR10, CIFAR100
from oatlab.data.imagenet import IMGNET10


def dataset(classes, each=1, seed=0, side=8, test=True):
    labels = torch.arange(len(classes)).repeat_interleave(each)
    train, other = chw(pixels(2 * len(labels), side, seed)).chunk(2)
    return Dataset(ImageSet(train, labels), ImageSet(other, labels) if test else None, classes)


def dropped(ood_classes, target_classes):
    ood = dataset(ood_classes, seed=1)
    kept = as_ood(ood, dataset(target_classes)).images
    pairs = zip(ood_classes, ood.train.images, strict=True)
    return {name for name, image in pairs if not (kept == image).flatten(1).all(1).any()}


def test_look_alike_classes_are_dropped():
    vehicles = "bus pickup_truck streetcar tank tractor train motorcycle bicycle lawn_mower"
    assert dropped(CIFAR100, CIFAR10) == set(vehicles.split())
    assert dropped(CIFAR10, CIFAR100) == {"automobile", "truck"}
    goldfish, tabby, retriever = tiny = ("n01443537", "n02123045", "n02099601")
    assert dropped(tiny, CIFAR10) == {tabby, retriever}
    assert dropped(tiny, CIFAR100) == {goldfish}
    with pytest.warns(match=f"overlaps the target in {retriever}"):
        assert dropped(tiny, IMGNET10["imagewoof"]) == {retriever}


def test_numbered_classes_are_not_taken_for_the_same():
    assert dropped(tuple("012"), tuple("01")) == set()


def test_ood_images_have_the_targets_shape_and_no_labels():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        images = as_ood(dataset(tuple("xyz"), side=12), dataset(tuple("ab")))
    assert (len(images), images.shape, images.labels) == (3, (3, 8, 8), None)


def test_the_target_as_its_own_ood_set_is_warned_of_every_time():
    target = dataset(("cat", "dog"), each=3)
    for _ in range(2):
        with pytest.warns(match="not out of distribution|6 are target training images") as caught:
            assert len(as_ood(target, target)) == 6
        assert len(caught) == 2


def test_copies_of_target_images_are_counted_exactly():
    target = dataset(("cat", "dog"), each=5)
    almost = target.test.images[5:].clone()
    almost[:, 0, 0, 0] += 1
    pool = torch.cat(
        [chw(pixels(20, seed=9)), target.train.images[:3], target.test.images[:2], almost]
    )
    with pytest.warns(match="of 30 OOD images examined, 3 are .* and 2 are target test"):
        as_ood(ImageSet(pool), target)


def test_noise_is_made_at_the_targets_size_not_smoothed_to_it():
    target = dataset(tuple("ab"), side=12)
    noise = as_ood(oatlab.load("noise"), target).images
    assert noise.shape[1:] == (3, 12, 12)
    assert noise.float().std() == pytest.approx(256 / 12**0.5, rel=0.01)
    blank = as_ood(oatlab.load("blank"), target).images.flatten(2)
    assert torch.equal(blank.amin(2), blank.amax(2))
    assert len(blank[:, 0, 0].unique()) == 256


def test_a_target_without_a_split_gets_the_same_stratified_one_every_time(capsys):
    whole = dataset(tuple("abc"), each=11, test=False)
    first, second = as_target(whole), as_target(whole)
    assert "6 of its 33 images" in capsys.readouterr().out
    assert first.test.labels.bincount().tolist() == [2, 2, 2]
    assert first.test.fingerprint == second.test.fingerprint
    together = torch.cat([first.train.images, first.test.images])
    assert torch.equal(together.unique(dim=0), whole.train.images.unique(dim=0))
    assert len(together) == 33
    assert as_target(first) is first


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (Dataset(ImageSet(chw(pixels(4)))), "no labels"),
        (dataset(("only",), each=4), "two classes"),
        (dataset(tuple("ab"), test=False), "none to spare"),
        ("cifar10", "oatlab.load"),
    ],
)
def test_what_cannot_be_a_target(target, cause):
    with pytest.raises(UserError, match=cause):
        as_target(target)


def test_an_empty_ood_set_is_refused():
    with pytest.raises(UserError, match="ood=None"):
        as_ood(ImageSet(chw(pixels(0))), dataset(tuple("ab")))
