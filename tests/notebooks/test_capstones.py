"""What notebook 12 writes out is what `studies/` recorded."""

import ast
from pathlib import Path

import nbformat
import pytest
import tiny
import torch

from oatlab import attacks
from studies import ideas


def functions_of(number, **given):
    (path,) = Path(__file__).parents[2].glob(f"notebooks/{number}_*.ipynb")
    code = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    body = [node for cell in code for node in ast.parse(cell.source).body]
    kept = [
        node for node in body if isinstance(node, ast.FunctionDef | ast.Import | ast.ImportFrom)
    ]
    exec(compile(ast.Module(kept, []), path.name, "exec"), given)
    return given


@pytest.mark.parametrize(
    "idea", [ideas.margin_on_ood, ideas.targeted_on_ood], ids=lambda idea: idea.__name__
)
def test_an_objective_is_the_recorded_one(idea):
    model = tiny.without_batchnorm()
    batch = tiny.next_batch(tiny.run(model=tiny.without_batchnorm, batch_size=32))
    arguments = model, batch, attacks.Attack(8 / 255, 2, 8 / 255)
    torch.testing.assert_close(functions_of(12)[idea.__name__](*arguments), idea(*arguments))
