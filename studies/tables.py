"""The paper's tables and figures at class size, and two sweeps of OAT-S that they lack."""

import functools
from collections.abc import Callable
from dataclasses import replace

from oatlab import Config, load
from oatlab.data import as_ood
from oatlab.evaluation.accuracy import sample
from oatlab.evaluation.detection import detection_auroc
from oatlab.experiments import recipe
from oatlab.experiments.recipes import RECIPES
from oatlab.experiments.runner import Arm
from studies.design import Study, setup, target_named, trained


@functools.cache
def table(name: str) -> Study:
    plan = recipe(name)
    # A 160 px row shrunk to class size would not test what the paper says of that size.
    rows = [row for row in plan.rows if row.setup.pixels == 32]
    if name == "table8":
        rows = [*recipe("table2", rows=["cifar10/pgd"]).rows, *rows]
    arms = [replace(row, against=_partner(row, rows)) for row in rows]
    notes = [note for note in plan.notes if "160" not in note]
    if name != "controls":
        return Study(plan.title, arms, range(plan.runs), notes)
    metrics = (*arms[0].setup.metrics, "aa")
    arms = [replace(arm, setup=replace(arm.setup, metrics=metrics)) for arm in arms]
    return Study(plan.title, arms, range(plan.runs), notes, extras=_detection)


@functools.cache
def capacity() -> Study:
    base = Config(method="standard", width=32, steps=2000)
    groups = {f"width{width}": base.replace(width=width) for width in (4, 8, 16, 32, 64)}
    groups |= {f"n{n}": base.replace(train_size=n, steps=4 * n) for n in (100, 250, 500)}
    arms = []
    for group, config in groups.items():
        arms.append(Arm(f"{group}/standard", setup(config, "cifar10")))
        arms.append(
            Arm(f"{group}/oat", setup(config, "cifar10", "cifar100"), against=f"{group}/standard")
        )
    return Study("OAT-S on CIFAR-10, by width and by N", arms, range(3))


def _partner(row: Arm, rows: list[Arm]) -> str | None:
    """The same run without OOD data; for one that has none, its group's plain run."""
    group = [
        other for other in rows if other.name.rpartition("/")[0] == row.name.rpartition("/")[0]
    ]
    plain = [other for other in group if other.setup.ood is None]
    own = row.setup.config
    fields: tuple[str, ...]
    if row.setup.ood:
        fields = ("method", "mixing", "unlabelled_size")
    else:
        fields = ("method",) if own.method != "trades" else ()
        plain = [other for other in plain if fields or other.setup.config.method != "standard"]
    for other in plain:
        if all(getattr(other.setup.config, name) == getattr(own, name) for name in fields):
            return None if other is row else other.name
    return None


def _detection(arm: Arm, seed: int) -> dict[str, float]:
    """How well confidence tells CIFAR-10 from sources that no arm trained on."""
    network, target = trained(arm, seed)[0], target_named(arm.setup.target)
    assert target.test is not None
    own = sample(target.test, 2000)
    return {
        f"auroc-{name}": detection_auroc(network, own, sample(as_ood(load(name), target), 2000))
        for name in ("svhn", "fashion", "simpsons")
    }


STUDIES: dict[str, Callable[[], Study]] = {name: functools.partial(table, name) for name in RECIPES}
STUDIES["capacity"] = capacity
