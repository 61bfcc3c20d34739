"""The smallest experiment in which OAT beats its best rival: screen, tune, then confirm.

The first two stages see only images held out of the training set. docs/claims.md has the rules.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from oatlab import Config
from oatlab.experiments.records import Record
from oatlab.experiments.runner import Arm
from studies.design import Study, class_arm, finished, on_held_out

SOURCES = {"cifar10": ("cifar100", "tiny-imagenet"), "imagenette": ("tiny-imagenet", "cifar100")}
CONTROLS = ("smoothing", "noise", "alpha0")
FAMILIES = ("baseline", *CONTROLS, "oat")
FRESH_SEEDS = range(100, 105)


class Setting(NamedTuple):
    target: str
    train_size: int
    width: int
    lengths: tuple[int, ...]  # the schedules that every family may choose from

    @property
    def name(self) -> str:
        return f"{self.target}-n{self.train_size}-w{self.width}"


SETTINGS = {
    "a": (
        Setting("cifar10", 250, 16, (300, 800)),
        Setting("imagenette", 250, 16, (300, 800)),
        Setting("cifar10", 500, 24, (400, 1200)),
        Setting("cifar10", 1000, 16, (500, 1500)),
        Setting("imagenette", 1000, 16, (500, 1500)),
    ),
    "s": (
        Setting("imagenette", 100, 32, (400, 1500)),
        Setting("imagenette", 250, 32, (500, 1500)),
        Setting("cifar10", 250, 32, (500, 1500)),
        Setting("cifar10", 250, 16, (1000, 3000)),
        Setting("cifar10", 1000, 32, (1000, 2000)),
    ),
}


def options(target: str) -> Iterator[tuple[str, str, str | None, dict[str, Any]]]:
    """Family, label, OOD set and settings. The screen tries only those labelled "plain"."""
    usual, other = SOURCES[target]
    yield "baseline", "plain", None, {}
    yield "baseline", "decay", None, {"weight_decay": 5e-3}
    for share in (0.2, 0.5):
        yield "smoothing", f"{share}", None, {"label_smoothing": share}
    for alpha in (1, 3):
        yield "noise", f"alpha{alpha}", "noise", {"alpha": alpha}
    yield "alpha0", "zero", usual, {"alpha": 0}
    yield "oat", "plain", usual, {}
    yield "oat", "alpha3", usual, {"alpha": 3}
    yield "oat", other, other, {}


def arms(kind: str, setting: Setting) -> Iterator[Arm]:
    method = {"a": "pgd", "s": "standard"}[kind]
    base = Config(method=method, train_size=setting.train_size, width=setting.width)
    for family, label, ood, changes in options(setting.target):
        for steps in setting.lengths:
            name, plain = (
                f"{setting.name}/{it}-{steps}" for it in (f"{family}/{label}", "baseline/plain")
            )
            config, against = base.replace(steps=steps, **changes), None if name == plain else plain
            yield class_arm(name, config, setting.target, ood, against=against)


def winner(record: Record, prefix: str) -> tuple[float, str, str]:
    """The held-out accuracy, the arm and the checkpoint of a family's best run."""
    names = [name for name in record.arms.index if name.startswith(f"{prefix}/")]
    return max(
        (record.mean(r, "worst", point), r, point) for r in names for point in ("best", "last")
    )


def lead(record: Record, setting: Setting) -> float:
    return winner(record, f"{setting.name}/oat")[0] - winner(record, f"{setting.name}/baseline")[0]


@functools.cache
def screen(kind: str) -> Study:
    plain = [arm for it in SETTINGS[kind] for arm in arms(kind, it) if "/plain-" in arm.name]
    return on_held_out(f"OAT-{kind.upper()} search: the screen", plain, [0])


def chosen_setting(kind: str) -> Setting:
    record = finished(f"screen-{kind}", screen(kind))
    return max(SETTINGS[kind], key=lambda setting: lead(record, setting))


@functools.cache
def tune(kind: str) -> Study:
    setting = chosen_setting(kind)
    # A run with no OOD half sees the target twice as often, so it may want half the steps.
    tried = list(arms(kind, setting._replace(lengths=(setting.lengths[0] // 2, *setting.lengths))))
    return on_held_out(f"OAT-{kind.upper()} search: the tuning", tried, [0])


@functools.cache
def confirm(kind: str) -> Study:
    study, setting = tune(kind), chosen_setting(kind)
    record, chosen, notes = finished(f"tune-{kind}", study), [], []
    best = {family: winner(record, f"{setting.name}/{family}") for family in FAMILIES}
    # AutoAttack costs more than the training, so only the strongest control meets it.
    families = FAMILIES if kind == "s" else ("baseline", max(CONTROLS, key=best.__getitem__), "oat")
    for family in families:
        _, name, checkpoint = best[family]
        its = next(arm for arm in study.arms if arm.name == name)
        against = None if family == "baseline" else "baseline"
        arm = class_arm(family, its.config, setting.target, its.ood, kind == "a", against=against)
        chosen.append(arm)
        notes.append(f"{family}: {name}, {checkpoint} checkpoint")
    title = f"OAT-{kind.upper()} against its tuned rivals, {setting.name}, on fresh seeds"
    return Study(title, chosen, FRESH_SEEDS, notes, chosen={it: best[it][2] for it in families})


STUDIES = {
    f"{stage.__name__}-{kind}": functools.partial(stage, kind)
    for stage in (screen, tune, confirm)
    for kind in "as"
}
