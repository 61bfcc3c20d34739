import pytest
import torch

from data.samples import chw, pixels
from oatlab import Dataset, ImageSet, UserError
from oatlab.data import biased, cue_groups, two_sources
from oatlab.data.bias import cue_scores
from oatlab.data.sources import tag


def images(count, seed):
    return ImageSet(chw(pixels(count, 16, seed)) // 2 + 20, torch.arange(count) % 3)


PETS = Dataset(images(90, 0), images(60, 1), ("cat", "dog", "fish"), "pets", catalogued=True)
OTHERS = images(50, 2)


def draw(**options):
    return two_sources(PETS, ("fish", "cat"), OTHERS, size=40, **options)


@pytest.mark.parametrize("mark", ["tag", "cast", lambda x: x + 0.1 * torch.rand_like(x)])
def test_the_flags_say_which_images_were_changed(mark):
    target, ood = draw(mark=mark)
    fair = biased(PETS, ("fish", "cat"), strength=0, size=40)
    for marked, plain in ((target.train, fair.train), (target.test, fair.test), (ood, OTHERS)):
        assert torch.equal((marked.images != plain.images).flatten(1).any(1), marked.marked)
    assert torch.equal(target.train.marked, target.train.labels == 1)
    assert target.test[target.test.marked].labels.bincount().tolist() == [10, 10]
    assert (int(ood.marked.sum()), ood.labels, target.catalogued) == (25, None, True)
    assert draw(mark=mark)[1].fingerprint == ood.fingerprint
    assert not torch.equal(draw(mark=mark, seed=1)[1].marked, ood.marked)


def test_the_mark_is_the_cue_of_the_groups():
    target, ood = draw()
    groups = cue_groups(target)
    assert torch.equal(groups["agreeing"].marked, groups["agreeing"].labels == 1)
    assert torch.equal(groups["conflicting"].marked, groups["conflicting"].labels == 0)
    assert [len(group) for group in groups.values()] == [20, 20]
    assert torch.equal(cue_scores(ood[[7, 3]], "mark"), ood.marked[[7, 3]].double())
    with pytest.raises(UserError, match="two_sources"):
        cue_groups(PETS, "mark")


@pytest.mark.parametrize(("height", "width"), [(16, 16), (32, 32), (160, 160), (32, 64)])
def test_the_tag_scales_and_no_training_crop_cuts_it(height, width):
    stamped = tag(torch.full((1, 1, height, width), 0.5))[0, 0]
    pad = min(height, width) // 8
    changed = stamped != 0.5
    assert changed.sum() == changed[pad:-pad, pad:-pad].sum() == height * width / 32
    assert stamped.max() == 1 and stamped.min() < 0.2


@pytest.mark.parametrize("mark", ["logo", lambda x: x[0], lambda x: 255 * x, lambda x: x / 0 * 0])
def test_a_wrong_mark_is_refused(mark):
    with pytest.raises(UserError, match="mark"):
        draw(mark=mark)
