"""Running a recipe: every row on every seed, each in a folder that it resumes from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oatlab.data import Dataset, ImageSet, as_target, load
from oatlab.evaluation.accuracy import evaluate, plan_attacks
from oatlab.experiments.comparison import CHECKPOINTS
from oatlab.experiments.recipes import Recipe, Row, missing_data, sources
from oatlab.experiments.scales import SPARE, UNATTACKED, Setup
from oatlab.messages import UserError, announce
from oatlab.training import Run, distributed
from oatlab.training.config import defining
from oatlab.training.folder import folder_name
from oatlab.training.results import record
from oatlab.training.splits import spare


@dataclass(frozen=True)
class Outcome:
    """What one seed of one row gave."""

    values: dict[str, dict[str, float]]  # by checkpoint ("best", "last"), then by metric
    sizes: dict[str, int]  # how many images each metric was measured on
    train_size: int
    curves: dict[str, list[Any]]  # the run's validation
    notes: tuple[str, ...]


def reproduce(plan: Recipe, out: str | Path = "results") -> dict[str, list[Outcome]]:
    """Train and test what `out` does not yet hold. Recipes that share a run train it once."""
    for row in plan.rows:
        plan_attacks([m for m in row.setup.metrics if m not in UNATTACKED], row.setup.config.eps)
    lacking = {name: how for name, (downloads, how) in missing_data(plan).items() if not downloads}
    if lacking:
        cures = "".join(f"\n  {name}: {how}" for name, how in lacking.items())
        raise UserError(
            f"{plan.name} needs data that is not here. Get it, name a stand-in (--use NAME=OTHER), "
            f"or run other rows (--row).{cures}"
        )
    outcomes: dict[str, list[Outcome]] = {row.name: [] for row in plan.rows}
    # Seed by seed, so that a sweep that is cut short has trained whole comparisons.
    for count in range(plan.runs):
        for row in plan.rows:
            seed = row.setup.config.seed + count
            announce(f"{plan.name} {row.name}, seed {seed}")
            run = start(row, seed, out).train()
            if distributed.rank() == 0:
                outcomes[row.name].append(_test(run, row.setup))
    return outcomes


def start(row: Row, seed: int = 0, out: str | Path | None = "results") -> Run:
    """The `Run` of one row, new or resumed, ready for `train` or for the panel.

    With `out=None` it is kept in no folder.
    """
    setup = row.setup
    target = as_target(load(setup.target, setup.pixels))
    config = setup.config_for(target, seed)
    ood = load(setup.ood) if setup.ood else None
    unlabelled: Dataset | ImageSet | None = None
    if setup.unlabelled:
        unlabelled = spare(config, target) if setup.unlabelled == SPARE else load(setup.unlabelled)
    words = [*sources(setup), config.method, f"seed{seed}"]
    name = folder_name(words, (defining(config), sources(setup), setup.pixels, setup.unlabelled))
    folder = None if out is None else Path(out) / "runs" / name
    return Run(config, target, ood, unlabelled=unlabelled, out=folder)


def _test(run: Run, setup: Setup) -> Outcome:
    tests = [(setup.attacks, setup.test_size)] + [(["aa"], setup.aa_size)] * ("aa" in setup.metrics)
    values: dict[str, dict[str, float]] = {checkpoint: {} for checkpoint in CHECKPOINTS}
    sizes, notes = {}, []
    for attacks, size in tests:
        # A file for each test, since the recipes that share this run test it differently.
        file = f"result-{'-'.join(attacks) or 'clean'}.json"
        result = record(run, attacks, size=size, step_size=setup.step_size, file_name=file)
        notes += result["warnings"]
        for metric in attacks if attacks == ["aa"] else ["clean", *attacks]:
            sizes[metric] = result["test"]["size"]
            for checkpoint, key in CHECKPOINTS.items():
                values[checkpoint][metric] = result[key][metric]
    for figures in values.values():
        figures["error"] = 1 - figures["clean"]
    sizes["error"] = sizes["clean"]
    if "train-error" in setup.metrics:
        for checkpoint, model in (("last", run.model), ("best", run.best_model())):
            report = evaluate(model, run.train_set, attacks=[])
            values[checkpoint]["train-error"] = 1 - report.accuracy["clean"]
        sizes["train-error"] = len(run.train_set)
    if run.ood is not None and len(run.ood) < (run.config.ood_size or 0):
        notes.append(f"{setup.ood} has {len(run.ood):,} images, not {run.config.ood_size:,}.")
    return Outcome(values, sizes, len(run.train_set), run.validation, tuple(notes))
