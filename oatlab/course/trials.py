"""The part of marking that runs a student's code. It imports NumPy and little else."""

import contextlib
import io
from dataclasses import dataclass, field
from typing import Any

from oatlab.course.attempts import Attempt, attempt, describe


@dataclass(frozen=True)
class Trial:
    """All that it takes to try one function, and no right answer. Its fields are JSON values."""

    name: str
    definitions: list[str] = field(default_factory=list)  # the student's statements, in order
    cases: list[dict[str, Any]] = field(default_factory=list)
    probe: list[str] = field(default_factory=list)
    fault: str = ""  # why there is nothing to run, if so


def run_trial(trial: Trial) -> Attempt:
    if trial.fault:
        return Attempt(fault=trial.fault)
    namespace: dict[str, Any] = {"__name__": "__main__"}
    failures = []
    for statement in trial.definitions:
        # One that fails, such as an import from Colab, may not matter in these cases.
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                exec(statement, namespace)
        except (Exception, SystemExit) as error:
            failures.append(f"`{statement.splitlines()[0][:80]}` raised {describe(error)}")
    if trial.name not in namespace:
        return Attempt(fault=" ".join([f"{trial.name} could not be defined.", *failures[:1]]))
    with contextlib.redirect_stdout(io.StringIO()):
        tried = attempt(namespace[trial.name], trial.cases, trial.probe)
    if tried.fault and failures:
        return Attempt(fault=f"{tried.fault} Before that, {failures[0]}")
    return tried
