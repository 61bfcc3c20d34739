"""A model and its test images are matched by class name."""

import random

import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

import oatlab
from oatlab import evaluate
from oatlab.messages import UserError

NUMBERS = [str(number) for number in range(12)]
WORDS = ["ant", "Bee", "cat", "Dog"]
GREY = {name: 20 * index for names in (NUMBERS, WORDS) for index, name in enumerate(names)}


class Perfect(nn.Module):
    """Output k is the class `order[k]`, which it knows by its grey level."""

    def __init__(self, order, named=False):
        super().__init__()
        self.levels = torch.tensor([GREY[name] for name in order])
        if named:
            self.classes = tuple(order)

    def forward(self, x):
        return -(255 * x.mean((1, 2, 3))[:, None] - self.levels).abs()


def data(order, names=None):
    labels = torch.arange(5 * len(order)) % len(order)
    pixels = torch.tensor([GREY[name] for name in order])[labels].byte()
    images = oatlab.ImageSet(pixels.view(-1, 1, 1, 1).expand(-1, 3, 2, 2).clone(), labels)
    return oatlab.Dataset(oatlab.ImageSet(images.images + 1, labels), images, names or order)


@pytest.mark.parametrize("seed", range(8))
def test_any_order_subset_and_letter_case_of_the_classes_gives_the_true_figure(seed):
    draws = random.Random(seed)
    order = draws.sample(WORDS, draws.randint(2, 4))
    names = [draws.choice([str.upper, str.lower, str])(name) for name in order]
    model = Perfect(draws.sample(WORDS, 4), named=True)
    report = evaluate(nn.DataParallel(model) if seed % 2 else model, data(order, names), [])
    assert report.by_class.to_dict() == dict.fromkeys(order, 1.0)
    assert report.warnings == ()


def test_a_class_that_the_model_lacks_is_named():
    with pytest.raises(UserError, match="not trained on: Dog"):
        evaluate(Perfect(WORDS[:3], named=True), data(WORDS[1:]), [])


def test_unnamed_classes_are_matched_by_position():
    unnamed = Perfect(WORDS)
    unnamed.classes = ("0", "1", "2", "3")
    assert evaluate(unnamed, data(WORDS), []).by_class.to_dict() == dict.fromkeys(WORDS, 1.0)
    assert evaluate(Perfect(WORDS, True), data(WORDS, NUMBERS[:4]), []).accuracy["clean"] == 1
    unnamed.classes = 4  # a count, as many models keep
    assert evaluate(unnamed, data(WORDS), []).accuracy["clean"] == 1


def test_a_torchvision_folder_is_matched_by_name(tmp_path):
    for name in NUMBERS:
        (tmp_path / name).mkdir()
        Image.new("RGB", (8, 8), (GREY[name],) * 3).save(tmp_path / name / "x.png")
    folder, model = ImageFolder(tmp_path, ToTensor()), Perfect(NUMBERS, named=True)
    assert folder.classes != NUMBERS
    renumbered = ImageFolder(tmp_path, ToTensor(), lambda index: int(folder.classes[index]))
    for source in folder, DataLoader(Subset(folder, [2, 3, 4])), ImageFolder(tmp_path), renumbered:
        assert evaluate(model, source, []).accuracy["clean"] == 1


@pytest.mark.parametrize(
    ("outputs", "images"),
    [
        (sorted(NUMBERS), data(NUMBERS)),
        (sorted(NUMBERS), oatlab.ImageSet(data(NUMBERS).test.images, data(NUMBERS).test.labels)),
        (NUMBERS, data(sorted(NUMBERS), NUMBERS)),
        (NUMBERS, data(sorted(NUMBERS))),
        (WORDS, data(sorted(WORDS))),
        (sorted(WORDS), data(WORDS)),
    ],
)
def test_positions_that_fit_the_other_usual_order_are_refused(outputs, images):
    with pytest.raises(UserError, match=r"100% fit.*model\.classes"):
        evaluate(Perfect(outputs), images, [])


def test_a_model_that_always_gives_one_answer_is_not_taken_for_another_order():
    images = data(["cat", "Dog"])
    rows = torch.tensor([0] * 3 + [1] * 100)
    uneven = oatlab.Dataset(images.train, images.test[rows], images.classes)
    assert evaluate(Perfect(["cat", "cat"]), uneven, []).accuracy["clean"] == 3 / 103
