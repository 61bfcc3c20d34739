"""Training and testing one arm on one seed. Trained weights are kept, and shared between arms."""

import functools
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import nn

from oatlab import Dataset, ImageSet, Run, evaluate, load
from oatlab.data import as_target
from oatlab.data.cache import short_hash
from oatlab.experiments.scales import SPARE
from oatlab.files import atomic_write
from oatlab.training import Config, devices
from oatlab.training.config import defining
from oatlab.training.inputs import describe_images, network_of
from oatlab.training.learner import snapshot
from oatlab.training.splits import spare, split, unused
from studies.design import Arm

HELD_OUT = 2000

# Set once by the command line.
folder = Path("results")
hardware: dict[str, Any] = {}  # Config's device and precision
commit = "unknown"


def key(arm: Arm, seed: int) -> str:
    it = arm.setup
    run = (it.config, it.target, it.pixels, it.ood, it.unlabelled, arm.twist.name)
    return short_hash((run, seed))


def target_of(arm: Arm, seed: int = 0) -> Dataset:
    if arm.twist.target:
        return arm.twist.target(seed)
    return _target(arm.setup.target, arm.setup.pixels)


def config_of(arm: Arm, seed: int) -> Config:
    return arm.setup.config_for(target_of(arm, seed), seed).replace(**hardware)


def tested_on(arm: Arm, seed: int) -> ImageSet:
    """The test set; for a choice, training images that the run neither trains nor validates on."""
    target = target_of(arm, seed)
    if arm.held_out:
        return unused(config_of(arm, seed), target)[-HELD_OUT:]
    assert target.test is not None
    return target.test


def is_trained(arm: Arm, seed: int) -> bool:
    return (folder / f"{key(arm, seed)}.pt").exists()


def trained(arm: Arm, seed: int) -> dict[str, Any]:
    """The weights of the last and the best checkpoint, and what is known of their run."""
    file = folder / f"{key(arm, seed)}.pt"
    with FileLock(file.with_suffix(".training")):
        if not file.exists():
            for stale in folder.glob(f"{file.stem}-*.txt"):  # AutoAttack's, on weights now gone
                stale.unlink()
            result = _train(arm, seed)
            with atomic_write(file) as out:
                torch.save(result, out)
    return torch.load(file, weights_only=True)


def model(arm: Arm, seed: int, checkpoint: str = "last") -> nn.Module:
    config, target = config_of(arm, seed), target_of(arm, seed)
    network = network_of(config, len(target.classes), target.train.shape)
    network.load_state_dict(trained(arm, seed)[checkpoint])
    return network.to(devices.choose_device(config.device)).eval()


def test(arm: Arm, seed: int) -> dict[str, Any]:
    """One seed's entry in a record, but for AutoAttack."""
    run, setup, target = trained(arm, seed), arm.setup, target_of(arm, seed)
    images = tested_on(arm, seed)
    values: dict[str, dict[str, float]] = {}
    for checkpoint in ("last", "best"):
        if checkpoint == "best" and run["best_is_last"]:
            values["best"] = dict(values["last"])
            continue
        network = model(arm, seed, checkpoint)
        report = setup.test(network, images)
        figures = {**report.accuracy, "error": 1 - report.accuracy["clean"]}
        if "train-error" in setup.metrics:
            seen, _ = split(config_of(arm, seed), target)
            figures["train-error"] = 1 - evaluate(network, seen, []).accuracy["clean"]
        if arm.measure:
            figures |= arm.measure(network, seed)
        values[checkpoint] = _rounded(figures)
    if arm.extras:
        values["extras"] = _rounded(arm.extras(seed))
    row = {**run["row"], "test_size": report.size}
    if not arm.held_out:  # held-out images differ by seed, and are part of the target set
        row["data"] = {**row["data"], "test set": describe_images(images)}
    return {"row": row, "run": {"seed": seed, **run["about"], "values": values}}


def autoattack(arm: Arm, seed: int) -> dict[str, float]:
    """Accuracy under AutoAttack at the arm's checkpoints, each measured once for all studies."""
    test_set, figures = tested_on(arm, seed), {}
    for checkpoint in arm.autoattack:
        weights = "last" if trained(arm, seed)["best_is_last"] else checkpoint
        file = folder / f"{key(arm, seed)}-{weights}-{arm.setup.aa_size}.txt"
        if not file.exists():
            network, eps = model(arm, seed, weights), arm.setup.config.eps
            report = evaluate(network, test_set, ["aa"], eps, size=arm.setup.aa_size)
            file.write_text(repr(report.accuracy["aa"]))
        figures[checkpoint] = float(file.read_text())
    return figures


@functools.cache
def _target(name: str, pixels: int) -> Dataset:
    return as_target(load(name, pixels))


def _train(arm: Arm, seed: int) -> dict[str, Any]:
    config, target, twist = config_of(arm, seed), target_of(arm, seed), arm.twist
    ood = twist.ood(seed) if twist.ood else load(arm.setup.ood) if arm.setup.ood else None
    unlabelled = spare(config, target) if arm.setup.unlabelled == SPARE else None
    run = Run(config, target, ood, objective=twist.objective, unlabelled=unlabelled)
    twist.train(run)
    columns = ["step", "clean", "train"] + ["robust"] * (config.method != "standard")
    curves = {name: [round(value, 4) for value in run.validation[name]] for name in columns}
    return {
        "last": snapshot(run.model),
        "best": snapshot(run.best_model()),
        "best_is_last": run.best_step == run.steps_done,
        "row": {
            "config": dict(vars(defining(config.replace(seed=0)))),
            "train_size": len(run.train_set),
            "data": {"target set": describe_images(target.train)},
        },
        "about": {
            "commit": commit,
            "hardware": f"{devices.describe(run.device)}, {config.precision}",
            "torch": str(torch.__version__),
            "target": describe_images(target.train),
            "ood": describe_images(run.ood),
            "best_step": run.best_step,
            "curves": curves,
        },
    }


def _rounded(figures: dict[str, float]) -> dict[str, float]:
    return {name: float(f"{value:.6g}") for name, value in figures.items()}
