"""The one way from arms and seeds to a record. Comparisons, recipes and studies all take it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from oatlab.data import Dataset, as_target, load
from oatlab.evaluation import evaluate
from oatlab.experiments.records import Record
from oatlab.messages import announce
from oatlab.training import Config, Run, distributed
from oatlab.training.config import without_hardware
from oatlab.training.folder import folder_name
from oatlab.training.results import record
from oatlab.training.splits import spare

UNATTACKED = ("clean", "error", "train-error")
SPARE = "spare"  # unlabelled images: the target's training images that the run does not use


@dataclass(frozen=True)
class Setup:
    """An arm's settings, the names of its data, and how it is tested."""

    config: Config
    target: str
    pixels: int = 32
    ood: str | None = None
    unlabelled: str | None = None
    metrics: tuple[str, ...] = ("clean",)
    test_size: int | None = None
    aa_size: int | None = None  # AutoAttack costs fifty times as much an image as PGD-100
    step_size: float | None = None  # of the test attacks
    eps: float | None = None  # of the test attacks, if it is not the Config's
    one_test: bool = False  # AutoAttack sees the same images as the others, and counts in "worst"

    @property
    def attacks(self) -> list[str]:
        """All but AutoAttack, which sees fewer images."""
        return [metric for metric in self.metrics if metric not in (*UNATTACKED, "aa")]

    @property
    def data(self) -> list[str]:
        return [name for name in (self.target, self.ood, self.unlabelled) if name and name != SPARE]

    def config_for(self, target: Dataset, seed: int) -> Config:
        """Where the data folder holds a subset that is smaller than `train_size`, all is used."""
        config = self.config.replace(seed=seed)
        whole = (config.train_size or 0) > len(target.train)
        return config.replace(train_size=None) if whole else config


@dataclass(frozen=True)
class Arm:
    """One row of an experiment: a name, and what is trained under it on each seed."""

    name: str
    setup: Setup
    paper: dict[str, float] = field(default_factory=dict)  # the paper's figures, as fractions
    against: str | None = None  # the arm that it is paired with
    # What a Setup cannot say. `variant` names it, so that arms which share it share their runs.
    variant: str | None = None
    inputs: Callable[[int], dict[str, Any]] = lambda seed: {}  # arguments of Run, by seed
    train: Callable[[Run], object] = lambda run: run.train()
    measure: Callable[[nn.Module, Run], dict[str, float]] | None = None  # further metrics
    folder: str | None = None  # of the arm's own, for runs that are not shared


def run_arms(
    arms: Sequence[Arm], seeds: Iterable[int], out: str | Path | None, title: str
) -> Record:
    """Train and test every arm on every seed. What `out` already holds is not done again."""
    results = Record(name="", title=title)
    for seed in seeds:  # Seed by seed, so that an experiment cut short has whole comparisons.
        for arm in arms:
            announce(f"{arm.name}, seed {seed}")
            run = start(arm, seed, out)
            arm.train(run)
            if distributed.rank() == 0:
                results.add(arm.name, *test(arm, run))
    return results


def start(row: Arm, seed: int = 0, out: str | Path | None = "results") -> Run:
    """The `Run` of one arm, new or resumed, ready for `train` or for the panel.

    With `out=None` it is kept in no folder.
    """
    setup, inputs = row.setup, row.inputs(seed)
    if "target" not in inputs:
        inputs["target"] = as_target(load(setup.target, setup.pixels))
    if "config" not in inputs:
        inputs["config"] = setup.config_for(inputs["target"], seed)
    config = inputs["config"]
    if setup.ood and "ood" not in inputs:
        inputs["ood"] = load(setup.ood)
    if setup.unlabelled == SPARE:
        inputs["unlabelled"] = spare(config, inputs["target"])
    elif setup.unlabelled:
        inputs["unlabelled"] = load(setup.unlabelled)
    return Run(**inputs, out=None if out is None else Path(out) / run_folder(row, config))


def run_folder(arm: Arm, config: Config) -> Path:
    """Named after what is trained, so that experiments which share a run train it once."""
    setup, seed = arm.setup, f"seed{config.seed}"
    if arm.folder:
        return Path(arm.folder, seed)
    key: tuple[Any, ...] = (without_hardware(config), setup.data, setup.pixels, setup.unlabelled)
    if arm.variant:
        key += (arm.variant,)
    return Path("runs", folder_name([*setup.data, config.method, seed], key))


def test(arm: Arm, run: Run) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a record holds of the arm, and of this seed of it. docs/experiments.md has the keys."""
    setup = arm.setup

    def tested(attacks: list[str], size: int | None) -> dict[str, Any]:
        # A file for each test, since the experiments that share a run may test it differently.
        file = "result.json" if setup.one_test else f"result-{'-'.join(attacks) or 'clean'}.json"
        options: dict[str, Any] = {"eps": setup.eps, "size": size, "step_size": setup.step_size}
        return record(run, attacks, **options, file_name=file)

    separate = "aa" in setup.metrics and not setup.one_test
    attacks = setup.attacks if separate else [m for m in setup.metrics if m not in UNATTACKED]
    result = tested(attacks, setup.test_size)
    auto = tested(["aa"], setup.aa_size) if separate else None

    values = {}
    checkpoints = {"last": ("accuracy", run.model), "best": ("best_accuracy", run.best_model())}
    for checkpoint, (key, model) in checkpoints.items():
        values[checkpoint] = figures = {**result[key], "error": 1 - result[key]["clean"]}
        if auto:
            figures["aa"] = auto[key]["aa"]
        if "train-error" in setup.metrics:
            figures["train-error"] = 1 - evaluate(model, run.train_set, []).accuracy["clean"]
        if arm.measure:
            figures |= arm.measure(model, run)

    notes = result["warnings"] + (auto["warnings"] if auto else [])
    if run.ood is not None and len(run.ood) < (run.config.ood_size or 0):
        notes.append(f"{setup.ood} has {len(run.ood):,} images, not {run.config.ood_size:,}.")
    test_set = f"{len(run.target.test or ()):,} images ({result['test']['fingerprint']})"
    of_arm = {
        "against": arm.against,
        "target": setup.target,
        "ood": setup.ood,
        "pixels": setup.pixels,
        "twist": arm.variant,
        "paper": arm.paper,
        "config": dict(vars(without_hardware(run.config.replace(seed=0)))),
        "data": {"target set": result["inputs"]["target set"], "test set": test_set},
        "train_size": len(run.train_set),
        "test_size": result["test"]["size"],
        "aa_size": auto["test"]["size"] if auto else None,
    }
    of_seed = {
        "seed": run.config.seed,
        "hardware": result["hardware"],
        "torch": result["torch"],
        "target": result["inputs"]["target set"],
        "ood": result["inputs"]["OOD set"],
        "best_step": run.best_step,
        "curves": run.validation,
        "values": values,
        "notes": notes,
        "result": result,
    }
    return of_arm, of_seed
