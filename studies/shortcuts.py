"""Shortcuts × remedies. Each remedy is tuned on held-out images, and then run on fresh seeds."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from oatlab import Config, Dataset, ImageSet, Run, evaluate, load
from oatlab.data import as_ood, biased, cue_groups, two_sources
from oatlab.data.sources import MARKS
from oatlab.experiments.records import Record
from oatlab.experiments.runner import Arm
from studies import bias
from studies.design import Study, finished
from studies.remedies import REMEDIES, Sample, Shortcut

CONFIG = Config(method="standard", train_size=None, val_size=0, steps=800)
TUNING_SEED, SEEDS = 0, range(400, 405)
CARS, SHIPS = ("automobile", "horse"), ("ship", "truck")
CLASSES = {"tag": CARS, "cast": CARS, "brightness": CARS, "blueness": SHIPS}
HELD_OUT = 4000  # of all ten classes


@functools.cache
def cifar10(tuning: bool) -> Dataset:
    """For tuning, the last training images take the test set's place."""
    whole = load("cifar10")
    if not tuning:
        return whole
    held_out = whole.train[-HELD_OUT:]
    held_out = ImageSet(held_out.take(slice(None)), held_out.labels)
    return replace(whole, train=whole.train[:-HELD_OUT], test=held_out)


@functools.cache
def cifar_sample(cue: str, tuning: bool, seed: int) -> Sample:
    source, others, classes = cifar10(tuning), load("cifar100"), CLASSES[cue]
    size = 900 if tuning else 1200  # Fewer are left once some are held out.
    fair = biased(source, classes, strength=0, size=40, seed=seed + 1000).train
    if cue not in MARKS:
        target = biased(source, classes, cue=cue, size=size, seed=seed)
        ood = as_ood(others, target)
        return Sample(target, ood, bias.equalise(ood, cue), fair)
    target, ood = two_sources(source, classes, others, mark=cue, size=size, seed=seed)
    assert fair.labels is not None
    pixels, half = fair.take(slice(None)), fair.labels.argsort(stable=True)[::2]
    pixels[half] = (255 * MARKS[cue](pixels[half] / 255)).round().byte()
    return Sample(target, ood, as_ood(others, target), ImageSet(pixels, fair.labels))


def by_group(cue: str, model: nn.Module, run: Run) -> dict[str, float]:
    groups = cue_groups(run.target, None if cue in MARKS else cue)
    return {name: evaluate(model, images, []).accuracy["clean"] for name, images in groups.items()}


def cifar(tuning: bool) -> list[Shortcut]:
    return [
        Shortcut(
            cue,
            CONFIG,
            functools.partial(cifar_sample, cue, tuning),
            measure=functools.partial(by_group, cue),
        )
        for cue in CLASSES
    ]


def tuning_of(title: str, shortcuts: Sequence[Shortcut]) -> Study:
    arms = [
        replace(remedy.arm(shortcut, value), name=f"{shortcut.name}/{name}/{value}")
        for shortcut in shortcuts
        for name, remedy in REMEDIES.items()
        for value in remedy.values
    ]
    return Study(f"{title}: the tuning", arms, [TUNING_SEED], tested_on="unbiased held-out images")


def chosen_value(tuning: Record, shortcut: str, remedy: str) -> float:
    values = REMEDIES[remedy].values
    return max(values, key=lambda value: tuning.mean(f"{shortcut}/{remedy}/{value}", "clean"))


def tuned_arms(shortcut: Shortcut, tuning: Record) -> list[Arm]:
    return [
        replace(
            remedy.arm(shortcut, chosen_value(tuning, shortcut.name, name)),
            name=f"{shortcut.name}/{name}",
            against=None if name == "baseline" else f"{shortcut.name}/baseline",
            label=f"{shortcut.name}: {remedy.label}",
        )
        for name, remedy in REMEDIES.items()
    ]


@functools.cache
def tune_shortcuts() -> Study:
    return tuning_of("Remedies for a shortcut", cifar(tuning=True))


@functools.cache
def shortcuts() -> Study:
    tuning = finished("tune-shortcuts", tune_shortcuts())
    arms = [arm for shortcut in cifar(tuning=False) for arm in tuned_arms(shortcut, tuning)]
    return Study("Remedies for a shortcut", arms, SEEDS)


STUDIES = {"tune-shortcuts": tune_shortcuts, "shortcuts": shortcuts}
