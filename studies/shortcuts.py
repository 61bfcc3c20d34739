"""Shortcuts × remedies. No remedy is tuned: each has the one setting that is written here."""

import functools
from typing import Any

import torch
from torch import nn
from torchvision.transforms import v2

from oatlab import Config, Dataset, ImageSet, Run, evaluate, load
from oatlab.data import as_ood, biased, cue_groups, two_sources
from oatlab.data.sources import MARKS
from oatlab.experiments.runner import Arm
from studies import bias
from studies.design import Study, trained

CONFIG = Config(method="standard", train_size=None, val_size=0, steps=800)
SEEDS = range(400, 405)
CARS, SHIPS = ("automobile", "horse"), ("ship", "truck")
SHORTCUTS = {"tag": CARS, "cast": CARS, "brightness": CARS, "blueness": SHIPS}
# The kit's crop and flip, and then torchvision's defaults.
TRIVIAL = v2.Compose(
    [v2.RandomCrop(32, 4), v2.RandomHorizontalFlip(), v2.TrivialAugmentWide(), v2.RandomErasing()]
)


@functools.cache
def sample(shortcut: str, seed: int) -> tuple[Dataset, ImageSet]:
    """The target, and OOD images that share its cue."""
    cifar10, cifar100, classes = load("cifar10"), load("cifar100"), SHORTCUTS[shortcut]
    if shortcut in MARKS:
        return two_sources(cifar10, classes, cifar100, mark=shortcut, seed=seed)
    target = biased(cifar10, classes, cue=shortcut, seed=seed)
    return target, as_ood(cifar100, target)


def without_the_cue(shortcut: str, seed: int) -> ImageSet:
    images = as_ood(load("cifar100"), sample(shortcut, seed)[0])
    return images if shortcut in MARKS else bias.equalise(images, shortcut)


def just_train_twice(shortcut: str, seed: int) -> dict[str, Any]:
    """Liu et al. (2021): count 20 times each image that a briefly trained model gets wrong."""
    return {"sample_weights": 1 + 19 * mistakes_of_a_short_run(shortcut, seed)}


@functools.cache
def mistakes_of_a_short_run(shortcut: str, seed: int) -> torch.Tensor:
    target = sample(shortcut, seed)[0]
    first = Run(CONFIG.replace(steps=40, seed=seed), target).train(progress=False)
    return ~evaluate(first.model, target.train, []).correct["clean"]


def unbiased(shortcut: str, seed: int) -> Dataset:
    """Forty labelled training images in which the cue says nothing of the class."""
    fair = biased(load("cifar10"), SHORTCUTS[shortcut], strength=0, size=40, seed=seed + 1000)
    assert fair.train.labels is not None
    pixels, labels = fair.train.take(slice(None)), fair.train.labels
    if shortcut in MARKS:
        half = labels.argsort(stable=True)[::2]
        pixels[half] = (255 * MARKS[shortcut](pixels[half] / 255)).round().byte()
    test = sample(shortcut, seed)[0].test
    return Dataset(ImageSet(pixels, labels), test, fair.classes, "40 images", catalogued=True)


def last_layer(baseline: Arm, seed: int) -> dict[str, Any]:
    """Kirichenko et al. (2023): freeze the baseline's features, and fit its last layer anew."""
    model = trained(baseline, seed)[0].requires_grad_(False)
    for weight in model.classifier.requires_grad_(True).parameters():
        nn.init.zeros_(weight)
    return {"model": model}


def by_group(shortcut: str, model: nn.Module, run: Run) -> dict[str, float]:
    groups = cue_groups(run.target, None if shortcut in MARKS else shortcut)
    return {name: evaluate(model, images, []).accuracy["clean"] for name, images in groups.items()}


def remedies(shortcut: str) -> list[Arm]:
    def arm(name: str, label: str, config: Config = CONFIG, **more: Any) -> Arm:
        return Arm(
            f"{shortcut}/{name}",
            config,
            more.pop("target", lambda seed: sample(shortcut, seed)[0]),
            measure=functools.partial(by_group, shortcut),
            against=None if name == "baseline" else f"{shortcut}/baseline",
            label=f"{shortcut}: {label}",
            **more,
        )

    def shared(seed: int) -> ImageSet:
        return sample(shortcut, seed)[1]

    baseline, trivial = arm("baseline", "no remedy"), {"augment": TRIVIAL}
    retraining: dict[str, Any] = {
        "target": functools.partial(unbiased, shortcut),
        "parts": functools.partial(last_layer, baseline),
    }
    return [
        baseline,
        arm("smoothing", "label smoothing", CONFIG.replace(label_smoothing=0.5)),
        arm("mixup", "Mixup", CONFIG.replace(mixing="mixup")),
        arm("trivial", "TrivialAugment", parts=trivial),
        arm("jtt", "JTT", parts=functools.partial(just_train_twice, shortcut)),
        arm("last-layer", "last-layer retraining", CONFIG.replace(steps=300), **retraining),
        arm("oat", "OAT", ood=shared),
        arm(
            "oat-no-cue",
            "OAT, OOD without the cue",
            ood=functools.partial(without_the_cue, shortcut),
        ),
        arm("oat+trivial", "OAT and TrivialAugment", ood=shared, parts=trivial),
    ]


@functools.cache
def shortcuts() -> Study:
    arms = [arm for shortcut in SHORTCUTS for arm in remedies(shortcut)]
    return Study("Remedies for a shortcut", arms, SEEDS)


STUDIES = {"shortcuts": shortcuts}
