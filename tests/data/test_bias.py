"""Biased samples, against sorting by hand."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import oatlab
from oatlab.data import biased, cue_groups


def photos(count, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 200, (count, 3, 1, 1)) + rng.integers(0, 56, (count, 3, 4, 4))
    return oatlab.ImageSet(pixels.astype(np.uint8), np.arange(count) % 3)


PETS = oatlab.Dataset(photos(300, 0), photos(90, 1), ("cat", "dog", "fish"), "pets")
BY_HAND = {
    "brightness": lambda image: image.mean(),
    "blueness": lambda image: image[2].mean() - image[:2].mean(),
}


def of_class(images, label):
    return [image.numpy() for image in images.images[images.labels == label]]


def contents(images):
    return {image.tobytes() for image in images}


@pytest.mark.parametrize("cue", BY_HAND)
def test_full_strength_takes_the_two_tails_and_every_test_image(cue):
    sample = biased(PETS, ("fish", "cat"), cue=cue, size=60)
    assert sample.classes == ("fish", "cat")
    fish, cats = (sorted(of_class(PETS.train, k), key=BY_HAND[cue]) for k in (2, 0))
    assert contents(of_class(sample.train, 0)) == contents(fish[:30])
    assert contents(of_class(sample.train, 1)) == contents(cats[-30:])
    for new, old in enumerate((2, 0)):
        assert contents(of_class(sample.test, new)) == contents(of_class(PETS.test, old))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0, 1), st.integers(2, 60), st.integers(0, 9))
def test_a_sample_is_balanced_repeatable_and_inside_its_share(strength, size, seed):
    one, again = (
        biased(PETS, ["cat", "dog"], strength=strength, size=size, seed=seed) for _ in "12"
    )
    assert one.train.fingerprint == again.train.fingerprint
    assert one.train.labels.bincount().tolist() == [size - size // 2, size // 2]
    cats = sorted(of_class(PETS.train, 0), key=np.mean)[: round(100 - 70 * strength)]
    drawn = contents(of_class(one.train, 0))
    assert drawn <= contents(cats) and len(drawn) == size - size // 2


def test_at_strength_0_every_image_may_be_drawn():
    assert len(biased(PETS, ("cat", "dog"), strength=0, size=200).train) == 200


def test_a_users_cue_may_use_numpy_and_a_set_needs_no_test_split():
    own = oatlab.Dataset(PETS.train, None, PETS.classes)
    sample = biased(own, ("cat", "dog"), cue=lambda x: x.numpy()[:, 0].mean((1, 2)), size=40)
    red = sample.train.images[:, 0].float().mean((1, 2))
    assert red[sample.train.labels == 0].max() < red[sample.train.labels == 1].min()
    assert not contents(sample.train.images.numpy()) & contents(sample.test.images.numpy())


def test_groups_split_the_test_set_at_the_median():
    sample = biased(PETS, ("dog", "cat"), size=60)
    groups, median = cue_groups(sample), np.median(sample.test.images.numpy().mean((1, 2, 3)))
    assert sum(map(len, groups.values())) == len(sample.test)
    for name, images in groups.items():
        bright = images.images.float().mean((1, 2, 3)) > median
        assert ((bright == (images.labels == 1)) == (name == "agreeing")).all()


@pytest.mark.parametrize("threshold", [0.35, 0.65])
def test_a_cue_of_yes_or_no_gives_its_own_two_sides(threshold):
    def is_bright(images):
        return images.mean((1, 2, 3)) > threshold

    agreeing = cue_groups(biased(PETS, ("dog", "cat"), size=60), is_bright)["agreeing"]
    assert torch.equal(is_bright(agreeing.images / 255), agreeing.labels == 1)


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        (("cat", "horse"), {}, "cat, dog, fish"),
        (("cat", "cat"), {}, "two different"),
        ("cat", {}, "two different"),
        (("cat", "dog"), {"size": 61}, "fits is 60"),
        (("cat", "dog"), {"size": 1}, "2 or more"),
        (("cat", "dog"), {"strength": 1.5}, "from 0"),
        (("cat", "dog"), {"cue": "redness"}, "brightness, blueness"),
        (("cat", "dog"), {"cue": lambda x: x.mean()}, "one number an image"),
        (("cat", "dog"), {"cue": lambda x: x.mean((1, 2, 3)) / 0}, "finite"),
    ],
)
def test_a_mistake_is_named_with_its_cure(classes, options, message):
    with pytest.raises(oatlab.UserError, match=message):
        biased(PETS, classes, **options)
