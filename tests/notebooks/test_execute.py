"""Every notebook runs top to bottom with no browser, and is committed fit to be read."""

import os
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
TOUR = ROOT / "notebooks/00_tour.ipynb"
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def execute(notebook, folder, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    if environment.get("OATLAB_DATA"):
        environment["OATLAB_DATA"] = os.path.abspath(environment["OATLAB_DATA"])
    return NotebookClient(notebook, timeout=900).execute(cwd=folder, env=environment)


@each_notebook
def test_it_runs_and_shows_pictures_not_widgets(path, tmp_path):
    notebook = execute(nbformat.read(path, as_version=4), tmp_path)
    assert pictures(notebook) > 0
    assert "widget-view" not in str(outputs(notebook))
    assert not [out.text for out in outputs(notebook) if "Warning" in out.get("text", "")]


@each_notebook
def test_it_is_committed_with_its_figures_and_nothing_of_one_machine(path):
    notebook = nbformat.read(path, as_version=4)
    assert pictures(notebook) > 0
    assert path.stat().st_size < 1.5e6
    text = path.read_text(encoding="utf-8")
    for unwanted in ("widget-view", '"output_type": "error"', f"{ROOT}/", sys.prefix + "/lib"):
        assert unwanted not in text
    for linked in re.findall(r"\]\((\w+\.ipynb)\)", text):
        assert (path.parent / linked).exists()


def test_with_no_data_the_tour_says_so_and_downloads_nothing(tmp_path):
    notebook = nbformat.read(TOUR, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    last_part = next(index for index, cell in enumerate(code) if "DOWNLOAD" in cell.source)
    notebook.cells = [code[0], *code[last_part:]]
    execute(notebook, tmp_path, OATLAB_DATA=str(tmp_path), OATLAB_CACHE=str(tmp_path))
    assert "Part 4 needs cifar10 and cifar100" in outputs(notebook)[0].text
    assert not list(tmp_path.iterdir())
