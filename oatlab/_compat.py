"""Released names that have moved or changed shape. Programs that use them keep working."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, cast


@dataclass(frozen=True)
class Outcome:
    """What one seed of one row gave."""

    values: dict[str, dict[str, float]]  # by checkpoint ("best", "last"), then by metric
    sizes: dict[str, int]  # how many images each metric was measured on
    train_size: int
    curves: dict[str, list[Any]]
    notes: tuple[str, ...]
    _source: Any = field(repr=False, compare=False)  # the arguments of Record.add


def reproduce(plan: Any, out: str | Path = "results") -> dict[str, list[Outcome]]:
    """`plan.run(out)`, as a list of outcomes for each row."""
    from oatlab.experiments.report import images_tested

    record = plan.run(out)
    outcomes: dict[str, list[Outcome]] = {arm.name: [] for arm in plan.rows}
    for arm, row in record.rows.items():
        sizes = {metric: images_tested(record, arm, metric) for metric in record.metrics(arm)}
        for run in row["runs"]:
            about = row["train_size"], run["curves"], tuple(run["notes"])
            outcomes[arm].append(Outcome(run["values"], sizes, *about, (arm, row, run)))
    return outcomes


def _taking_outcomes(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def call(plan: Any, outcomes: dict[str, list[Outcome]]) -> Any:
        record = import_module("oatlab.experiments.records").Record(plan.name, plan.heading)
        for arm in plan.rows:
            for outcome in outcomes[arm.name]:
                record.add(*outcome._source)
        return function(plan, record)

    return call


MOVED = {
    "oatlab.course.results": "oatlab.course.pairs",
    "oatlab.experiments.tables": "oatlab.experiments.report",
    "oatlab.views.results": "oatlab.views.records",
}
# Functions of those modules that took what `reproduce` gives, and those that take a record now.
TOOK_OUTCOMES = {"as_markdown": "as_markdown", "as_csv": "as_csv", "plot": "of_recipe"}


class MovedModules:
    """An import hook, so that a moved module is loaded only if its old name is asked for."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, cast(Any, self)) if name in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(import_module(MOVED[module.__name__]))
        vars(module).update({name: it for name, it in names.items() if not name.startswith("__")})
        for old, new in TOOK_OUTCOMES.items():
            if new in names:
                setattr(module, old, _taking_outcomes(names[new]))


sys.meta_path.append(cast(Any, MovedModules()))
