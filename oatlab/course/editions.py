"""A master as one course sees it: its variant drawn, and its checks worked out.

This runs the master's own code, but only the definitions that a check needs.
"""

import copy
import dataclasses
import hashlib
import json
import warnings
from typing import Any

import numpy as np
from nbformat import NotebookNode

from oatlab.course import markup
from oatlab.course.attempts import attempt, describe, encode, run_statements
from oatlab.course.checks import Check
from oatlab.course.definitions import Statement, needed, statements
from oatlab.messages import UserError

STUB = "raise NotImplementedError  # Replace this line with your code."
_SETTINGS = ("cases", "MISTAKES", "HINTS", "HINT", "TOLERANCE")


def stream(*key: object) -> np.random.Generator:
    """Draws that depend only on the key, and do not give it away."""
    digest = hashlib.sha256("/".join(map(str, key)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest, "little"))


class Edition:
    def __init__(self, master: NotebookNode, course_seed: int | str) -> None:
        self.cells = copy.deepcopy(master.cells)
        self.variant = _draw_variant(self.cells, course_seed)
        self.constants = [f"{name} = {value!r}" for name, value in self.variant.items()]
        for cell in self.cells:
            if cell.cell_type == "code" and markup.is_variant(cell.source):
                cell.source = "\n".join(["# Drawn for your course. Leave as is.", *self.constants])
            cell.source = markup.vary(cell.source, self.variant)
        texts = [cell.source for cell in self.cells if cell.cell_type == "markdown"]
        self.parts = tuple(filter(None, map(markup.read_part, texts)))
        code = [cell.source for cell in self.cells if cell.cell_type == "code"]
        self._check_cells = {markup.checked_name(cell): cell for cell in code}
        self._code = [cell for cell in code if not markup.checked_name(cell)]
        self._solved = _statements([markup.with_solutions(cell) for cell in self._code])
        # The code that students get.
        self.given = _statements([markup.without_solutions(cell, STUB) for cell in self._code])

    @property
    def stamp(self) -> str:
        """Tells variants apart. It holds nothing of the seed that the handout does not show."""
        return hashlib.sha256(json.dumps(self.variant).encode()).hexdigest()[:8]

    def check(self, name: str, rng: np.random.Generator, rounds: int = 1) -> Check:
        """An exercise's check, on the cases from `rounds` calls of its `cases(rng)`."""
        own = _statements([self._check_cells[name]])
        try:
            settings = _define(_SETTINGS, self._solved + own)
            if "cases" not in settings or "HINT" not in settings:
                raise UserError("it must define `cases(rng)` and `HINT`")
            drawn = [encode(case) for _ in range(rounds) for case in settings["cases"](rng)]
            cases = json.loads(json.dumps(drawn))
            if not cases or not all(isinstance(case, dict) for case in cases):
                raise UserError("`cases(rng)` must yield a dict of arguments for each case")
            # Taken from the given code, so that it cannot carry a solution into a handout.
            probe = [each.code for each in needed(["observe"], self.given + own)]
            check = Check(
                cases,
                probe,
                expected=self._observe(name, self._solved, cases, probe),
                mistakes=[
                    (hint, self._observe(name, self._edited(name, old, new), cases, probe))
                    for old, new, hint in settings.get("MISTAKES", [])
                ],
                hints=dict(settings.get("HINTS", {})),
                hint=settings["HINT"],
                tolerance=settings.get("TOLERANCE", 1e-6),
            )
        except Exception as error:
            reason = str(error) if isinstance(error, UserError) else describe(error)
            raise UserError(f"The master's cell '# CHECK {name}' failed: {reason}") from error
        # Cases that happen not to show a mistake must not lend its hint to anything else.
        shown = [each for each in check.mistakes if check.differences(each[1], check.expected)]
        return dataclasses.replace(check, mistakes=shown)

    def _edited(self, name: str, old: str, new: str) -> list[Statement]:
        """The solution, with a mistake made in it."""
        cell = next(cell for cell in self._code if f"def {name}(" in cell)
        if old not in cell:
            raise UserError(f"a mistake replaces {old!r}, which is not in the solution")
        return self._solved + _statements([markup.with_solutions(cell.replace(old, new))])

    @staticmethod
    def _observe(name: str, code: list[Statement], cases: list[Any], probe: list[str]) -> list[Any]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A mistake may well divide by 0.
            tried = attempt(_define([name], code)[name], cases, probe)
        if tried.fault:
            raise UserError(f"the solution, or one of its MISTAKES, was told: {tried.fault}")
        return tried.observations


def _draw_variant(cells: list[NotebookNode], course_seed: int | str) -> dict[str, Any]:
    namespace: dict[str, Any] = {"rng": stream(course_seed, "variant")}
    try:
        for cell in cells:
            if cell.cell_type == "code" and markup.is_variant(cell.source):
                exec(cell.source, namespace)
        constants = {name: value for name, value in namespace.items() if name.isupper()}
        return dict(json.loads(json.dumps(constants, default=lambda value: value.tolist())))
    except Exception as error:
        raise UserError(
            f"The master's cell '# VARIANT' failed: {describe(error)}. It should set names in "
            "capitals to numbers, strings or lists, drawn from `rng`."
        ) from error


def _statements(cells: list[str]) -> list[Statement]:
    try:
        return [statement for cell in cells for statement in statements(cell)]
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise UserError(f"The master has a syntax error at {line!r}: {error.msg}.") from error


def _define(names: Any, code: list[Statement]) -> dict[str, Any]:
    return run_statements([statement.code for statement in needed(names, code)])
