"""A recipe: a table or figure of the paper at one scale, with how it differs from the paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oatlab.data import availability
from oatlab.evaluation.accuracy import plan_attacks
from oatlab.experiments.paper import TABLES, TI, PaperRow
from oatlab.experiments.records import Record, is_under, pick
from oatlab.experiments.runner import SPARE, UNATTACKED, Arm, Setup, run_arms
from oatlab.experiments.scales import SCALES, paper_ood, setup_of
from oatlab.messages import UserError

RECIPES = tuple(TABLES)


@dataclass(frozen=True)
class Recipe:
    name: str
    title: str
    scale: str
    rows: tuple[Arm, ...]
    runs: int  # seeds a row
    notes: tuple[str, ...]  # where it differs from the paper

    @property
    def heading(self) -> str:
        return f"{self.title}, at {self.scale} scale"

    @property
    def data(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.setup.data))

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(metric for row in self.rows for metric in row.setup.metrics))

    def run(self, out: str | Path = "results") -> Record:
        """Train and test what `out` does not yet hold. Recipes that share a run train it once."""
        config = self.rows[0].setup.config
        plan_attacks([metric for metric in self.metrics if metric not in UNATTACKED], config.eps)
        found = {name: availability(name) for name in self.data}
        lacking = {name: it for name, it in found.items() if not (it.present or it.downloadable)}
        if lacking:
            cures = "".join(f"\n  {name}: {it.how}" for name, it in lacking.items())
            raise UserError(
                f"{self.name} needs data that is not here. Get it, name a stand-in "
                f"(--use NAME=OTHER), or run other rows (--row).{cures}"
            )
        record = run_arms(self.rows, range(config.seed, config.seed + self.runs), out, self.heading)
        return replace(record, name=self.name, notes=list(self.notes))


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
    pick("scale", scale, SCALES)
    if seeds is not None and seeds < 1:
        raise UserError(f"seeds is the number of runs a row, 1 or more, not {seeds}.")
    if settings.get("steps", 1) is None:
        raise UserError("A recipe needs runs that end. Give it a number of steps.")
    table, unused, swaps = TABLES[name], set(use or ()), dict(use or {})
    planned, notes = [], [*_scale_notes(scale, settings), *table.notes]
    for row in _chosen(table.rows, [rows] if isinstance(rows, str) else rows):
        setup = setup_of(row, scale, table.metrics)
        wanted = paper_ood(row)
        unused -= {*setup.data, wanted, row.ood, setup.unlabelled}
        ood = next((swaps[key] for key in (wanted, row.ood, setup.ood) if key in swaps), setup.ood)
        setup = replace(
            setup,
            config=setup.config.replace(**settings),
            target=swaps.get(setup.target, setup.target),
            ood=ood,
            unlabelled=setup.unlabelled and swaps.get(setup.unlabelled, setup.unlabelled),
            test_size=test_size or setup.test_size,
            aa_size=test_size or setup.aa_size,
        )
        reported = zip(setup.metrics, row.reported, strict=False)
        paper = {metric: round(value / 100, 4) for metric, value in reported if value is not None}
        planned.append(Arm(row.name, setup, paper))
        notes += _row_notes(row, setup)
    if unused:
        raise UserError(
            f"These rows do not use {', '.join(sorted(unused))}. A dry run lists their data."
        )
    runs = seeds or {"quick": 1, "class": 3, "colab": 1, "paper": table.runs}[scale]
    return Recipe(name, table.title, scale, tuple(planned), runs, tuple(dict.fromkeys(notes)))


def _chosen(rows: Sequence[PaperRow], names: Sequence[str]) -> list[PaperRow]:
    for name in names:
        if not any(is_under(row.name, name) for row in rows):
            choices = ", ".join(row.name for row in rows)
            raise UserError(f"There is no row {name!r}. The rows are {choices}.")
    return [row for row in rows if not names or any(is_under(row.name, name) for name in names)]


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


def _row_notes(row: PaperRow, setup: Setup) -> list[str]:
    notes = []
    if setup.ood != paper_ood(row):
        why = ", which its authors withdrew" if row.ood == TI else ""
        notes.append(f"{setup.ood} stands in for {row.ood}{why}.")
    if setup.target.removesuffix("-160") != row.target:
        notes.append(f"{setup.target} stands in for {row.target}.")
    elif row.pixels > 32:
        notes.append(f"{row.target} has its own split, not the paper's (9,894 and 3,500).")
    if setup.ood in ("imgnet990", "imgnet990-160"):
        notes.append(
            "imgnet990 is used whole. The paper ranked it first: to do so, run "
            "data_scripts/source_ood.py on it, and pass the result with --use."
        )
    if setup.ood == "places365":
        notes.append("places365 is its 36,500 validation images, unless you supplied more.")
    if setup.pixels != row.pixels:
        notes.append(f"The {row.pixels} px rows run at {setup.pixels} px.")
    if setup.unlabelled == SPARE:
        notes.append(
            f"Pseudo-label rows have {setup.config.train_size or 0:,} labelled images. "
            "The unlabelled ones are other training images, model-labelled by a standard model. "
            "Compare them only with rows of the same N."
        )
    if row.pseudo and setup.config.unlabelled_size not in (row.pseudo, None):
        notes.append(f"{setup.config.unlabelled_size:,} pseudo-labels stand for {row.pseudo:,}.")
    if setup.config.attack_batchnorm == "batch" and setup.config.model == "wrn-34-10":
        notes.append(
            "WRN-34-10 is TRADES' variant in every row; the authors' PGD rows used Madry's."
        )
    return notes
