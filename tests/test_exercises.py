"""Each exercise of each notebook: its stub is let through, and its hidden solution is right."""

import ast
import re
from importlib import import_module
from pathlib import Path

import nbformat
import pytest

from oatlab.exercises import Exercise, notebook02

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
CHECKED = re.compile(r"^(\w+) = check\.(\w+)\(\1\)$", re.M)
HIDDEN = re.compile(r"<details><summary>Solution</summary>.*?```python\n(.*?)```", re.S)


def exercises():
    for path in NOTEBOOKS:
        cells = nbformat.read(path, as_version=4).cells
        for index, cell in enumerate(cells):
            if cell.cell_type == "code" and (found := CHECKED.search(cell.source)):
                name, check = found.groups()
                yield pytest.param(
                    path.name[:2], cells[: index + 2], name, check, id=f"{path.name[:2]}-{name}"
                )


def definitions(cells):
    """Run the cells' imports, functions and hidden solutions, and none of their experiments."""
    namespace = {}
    for cell in cells:
        for code in [cell.source] if cell.cell_type == "code" else HIDDEN.findall(cell.source):
            kinds = ast.Import | ast.ImportFrom | ast.FunctionDef
            kept = [node for node in ast.parse(code).body if isinstance(node, kinds)]
            exec(compile(ast.Module(kept, []), "<cell>", "exec"), namespace)
    return namespace


@pytest.mark.parametrize(("number", "cells", "name", "check"), list(exercises()))
def test_only_the_solution_passes(number, cells, name, check):
    exercise = getattr(import_module(f"oatlab.exercises.notebook{number}"), check)
    stub, solution = definitions(cells[:-1])[name], definitions(cells)[name]
    assert exercise.feedback(stub).startswith("Not written")
    assert exercise(stub) is exercise.reference
    assert exercise.feedback(solution) == ""
    assert exercise(solution) is solution
    assert exercise.mistakes
    for hint, wrong in exercise.wrong_answers().items():
        assert hint in exercise.feedback(wrong)


@pytest.mark.parametrize("answer", [None, float("nan"), "half", [1, 2], [[1], []], {}, 7.0])
def test_whatever_a_wrong_answer_returns_it_gets_feedback(answer):
    assert notebook02.shift.feedback(lambda model: answer).startswith("Not ")


def test_a_wrong_shape_is_named_and_an_error_keeps_its_traceback():
    double = Exercise(lambda x: [x, x], lambda answer: [answer(1)], "A hint.")
    assert "(2,)" in double.feedback(lambda x: x)
    with pytest.raises(ZeroDivisionError):
        double(lambda x: x / 0)
