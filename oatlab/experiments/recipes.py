"""A recipe: a table or figure of the paper at one scale, with how it differs from the paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oatlab.data import availability
from oatlab.experiments.paper import TABLES, TI, Trial
from oatlab.experiments.scales import SCALES, SPARE, Setup, paper_ood, setup_of
from oatlab.messages import UserError

RECIPES = tuple(TABLES)


@dataclass(frozen=True)
class Row:
    name: str
    setup: Setup
    paper: dict[str, float]  # the paper's figure for each metric that it reports, as a fraction


@dataclass(frozen=True)
class Recipe:
    name: str
    title: str
    scale: str
    rows: tuple[Row, ...]
    runs: int  # seeds a row
    notes: tuple[str, ...]  # where it differs from the paper

    @property
    def data(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in sources(row.setup)))


def sources(setup: Setup) -> list[str]:
    return [name for name in (setup.target, setup.ood, setup.unlabelled) if name and name != SPARE]


def recipe(
    name: str,
    scale: str = "class",
    *,
    rows: Sequence[str] = (),
    seeds: int | None = None,
    use: Mapping[str, str] | None = None,
    test_size: int | None = None,
    **settings: Any,
) -> Recipe:
    """Plan a table or figure. Nothing is loaded or trained.

    `rows` keeps the rows with those names, or under those prefixes, such as "cifar10". `use` maps
    a data set to another name or a path. `settings` change every row's `Config`.
    """
    if name not in TABLES:
        hint = " Tables 4 and 5 list settings, not results." if name in ("table4", "table5") else ""
        raise UserError(f"There is no recipe {name!r}. Choose from {', '.join(TABLES)}.{hint}")
    if scale not in SCALES:
        raise UserError(f"There is no scale {scale!r}. Choose from {', '.join(SCALES)}.")
    if seeds is not None and seeds < 1:
        raise UserError(f"seeds is the number of runs a row, 1 or more, not {seeds}.")
    if settings.get("steps", 1) is None:
        raise UserError("A recipe needs runs that end. Give it a number of steps.")
    table, unused, swaps = TABLES[name], set(use or ()), dict(use or {})
    planned, notes = [], [*_scale_notes(scale, settings), *table.notes]
    for trial in _chosen(table.trials, [rows] if isinstance(rows, str) else rows):
        setup = setup_of(trial, scale, table.metrics)
        wanted = paper_ood(trial)
        unused -= {*sources(setup), wanted, trial.ood, setup.unlabelled}
        ood = next(
            (swaps[key] for key in (wanted, trial.ood, setup.ood) if key in swaps), setup.ood
        )
        setup = replace(
            setup,
            config=setup.config.replace(**settings),
            target=swaps.get(setup.target, setup.target),
            ood=ood,
            unlabelled=setup.unlabelled and swaps.get(setup.unlabelled, setup.unlabelled),
            test_size=test_size or setup.test_size,
            aa_size=test_size or setup.aa_size,
        )
        reported = zip(setup.metrics, trial.reported, strict=False)
        paper = {metric: round(value / 100, 4) for metric, value in reported if value is not None}
        planned.append(Row(trial.name, setup, paper))
        notes += _row_notes(trial, setup)
    if unused:
        raise UserError(
            f"These rows do not use {', '.join(sorted(unused))}. A dry run lists their data."
        )
    runs = seeds or {"quick": 1, "class": 3, "colab": 1, "paper": table.runs}[scale]
    return Recipe(name, table.title, scale, tuple(planned), runs, tuple(dict.fromkeys(notes)))


def missing_data(plan: Recipe) -> dict[str, tuple[bool, str]]:
    """For each set that is not here: whether it downloads by itself, and how to get it."""
    found = {name: availability(name) for name in plan.data}
    return {name: (it.downloadable, it.how) for name, it in found.items() if not it.present}


def is_under(name: str, wanted: str) -> bool:
    """Whether `wanted` names this row, or a group that it is in."""
    return f"{name}/".startswith(f"{wanted.lower().rstrip('/')}/")


def _chosen(trials: Sequence[Trial], rows: Sequence[str]) -> list[Trial]:
    for row in rows:
        if not any(is_under(trial.name, row) for trial in trials):
            names = ", ".join(trial.name for trial in trials)
            raise UserError(f"There is no row {row!r}. The rows are {names}.")
    return [trial for trial in trials if not rows or any(is_under(trial.name, row) for row in rows)]


def _scale_notes(scale: str, settings: dict[str, Any]) -> list[str]:
    notes = {
        "quick": ["A few steps of a tiny network: the figures mean nothing."],
        "class": ["A small network, a subset and a short schedule: compare trends, not levels."],
        "colab": ["ResNet-18 on a short one-cycle schedule, and PGD-5 where training attacks."],
        "paper": [],
    }[scale]
    if settings.get("selection") == "paper":
        notes.append("The best checkpoint is chosen on the test set, as in the paper: it flatters.")
    else:
        notes.append(
            "The best checkpoint is chosen on validation images held out of the training set. The "
            "paper chose on the test set; `--selection paper` does so too."
        )
    if changed := [f"{key}={value}" for key, value in settings.items() if key != "selection"]:
        notes.append(f"Changed from the recipe: {', '.join(changed)}.")
    return notes


def _row_notes(trial: Trial, setup: Setup) -> list[str]:
    notes = []
    if setup.ood != paper_ood(trial):
        why = ", which its authors withdrew" if trial.ood == TI else ""
        notes.append(f"{setup.ood} stands in for {trial.ood}{why}.")
    if setup.target.removesuffix("-160") != trial.target:
        notes.append(f"{setup.target} stands in for {trial.target}.")
    elif trial.pixels > 32:
        notes.append(f"{trial.target} has its own split, not the paper's (9,894 and 3,500).")
    if setup.ood in ("imgnet990", "imgnet990-160"):
        notes.append(
            "imgnet990 is used whole. The paper ranked it first: to do so, run "
            "data_scripts/source_ood.py on it, and pass the result with --use."
        )
    if setup.ood == "places365":
        notes.append("places365 is its 36,500 validation images, unless you supplied more.")
    if setup.pixels != trial.pixels:
        notes.append(f"The {trial.pixels} px rows run at {setup.pixels} px.")
    if setup.unlabelled == SPARE:
        notes.append(
            f"Pseudo-label rows have {setup.config.train_size or 0:,} labelled images. "
            "The unlabelled ones are other training images, model-labelled by a standard model. "
            "Compare them only with rows of the same N."
        )
    if trial.pseudo and setup.config.unlabelled_size not in (trial.pseudo, None):
        notes.append(f"{setup.config.unlabelled_size:,} pseudo-labels stand for {trial.pseudo:,}.")
    if setup.config.attack_batchnorm == "batch" and setup.config.model == "wrn-34-10":
        notes.append(
            "WRN-34-10 is TRADES' variant in every row; the authors' PGD rows used Madry's."
        )
    return notes
