"""A study is a list of arms and of seeds. It becomes one record."""

import functools
import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from oatlab import Config, Dataset, ImageSet, UserError, load, recorded
from oatlab.data import as_target
from oatlab.experiments.records import Record
from oatlab.experiments.runner import Arm, Setup, run_folder, start
from oatlab.training.splits import split, unused

HELD_OUT = 2000

# Set once by the command line.
folder = Path("results")
hardware: dict[str, Any] = {}  # Config's device and precision


@dataclass(frozen=True)
class Study:
    title: str
    arms: Sequence[Arm]
    seeds: Sequence[int]
    notes: Sequence[str] = ()
    tested_on: str = "test set"
    chosen: Mapping[str, str] = field(default_factory=dict)  # the checkpoint that tuning picked
    extras: Callable[[Arm, int], dict[str, float]] | None = None  # figures other than accuracies


class NotReady(Exception):
    """A study is planned from another's record, which is not yet whole."""


def finished(name: str, study: Study) -> Record:
    try:
        record = recorded(name)
    except UserError:
        raise NotReady(name) from None
    for arm in study.arms:
        if len(record.rows.get(arm.name, {}).get("runs", ())) < len(study.seeds):
            raise NotReady(name)
    return record


def setup(config: Config, target: str, ood: str | None = None, autoattack: bool = False) -> Setup:
    """At 32 px, and tested as the class-size recipes are."""
    if config.method == "standard":
        return Setup(config, target, ood=ood)
    metrics = ("clean", "pgd20", "cw20", "aa") if autoattack else ("clean", "pgd20", "cw20")
    return Setup(config, target, ood=ood, metrics=metrics, test_size=2000, aa_size=500)


@functools.cache
def target_named(name: str) -> Dataset:
    return as_target(load(name, 32))


def on_held_out(title: str, arms: Sequence[Arm], seeds: Sequence[int]) -> Study:
    """A study that chooses something, and so tests on training images that its runs never use."""

    def inputs(arm: Arm, seed: int) -> dict[str, Any]:
        target = target_named(arm.setup.target)
        held_out = unused(arm.setup.config_for(target, seed), target)[-HELD_OUT:]
        return {**arm.inputs(seed), "target": replace(target, test=held_out)}

    tested = [replace(arm, inputs=functools.partial(inputs, arm)) for arm in arms]
    return Study(f"{title}, on held-out images", tested, seeds, (), "held-out training images")


def on_this_hardware(arm: Arm) -> Arm:
    return replace(arm, setup=replace(arm.setup, config=arm.setup.config.replace(**hardware)))


@functools.cache
def lock(name: str) -> FileLock:
    return FileLock(folder / f"{name}.lock")


def lock_of(arm: Arm, seed: int) -> FileLock:
    """Held by the process that is working on this run."""
    return lock(run_folder(arm, arm.setup.config.replace(seed=seed)).name)


def trained(arm: Arm, seed: int) -> tuple[Any, ImageSet | None]:
    """The arm's model at its last step, and its validation images. It is trained if need be."""
    with lock_of(arm, seed):
        run = start(on_this_hardware(arm), seed, folder)
        arm.train(run)
        found = run.model.eval(), split(run.config, run.target)[1]
        del run
        gc.collect()  # A run holds its folder until it is freed.
    return found
