"""Every slider of notebooks 01-03, dragged in a browser after Run All."""

import re

import nbformat

from browser.jupyter_driver import ROOT

SLIDERS = {
    "explore_tradeoff": ["η", "λ", "d", "p"],
    "explore_theorems": ["η", "λ", "w1", "v", "d"],
    "explore_label": ["P(q = +1)", "t", "κ", "σ1"],
    "explore_training": ["α", "shared"],
}
EXPLORER = re.compile(r"plots\.(explore_\w+)\(")
SETUP = re.compile(r"^(import |model = )", re.MULTILINE)


def slider_cells(pattern):
    """The notebooks' own slider cells and what they need. The headless tests run the rest."""
    return [
        cell.source
        for path in sorted(ROOT.glob(f"notebooks/{pattern}_*.ipynb"))
        for cell in nbformat.read(path, as_version=4).cells
        if cell.cell_type == "code" and (EXPLORER.search(cell.source) or SETUP.search(cell.source))
    ]


def test_every_slider_redraws_its_figure(lab, stack):
    # The stacks differ only in their widgets, and notebook 01 has every kind that the others use.
    sources = slider_cells("0[123]" if stack == "newest" else "01")
    calls = {i: found[1] for i, source in enumerate(sources) if (found := EXPLORER.search(source))}
    assert len(calls) == (5 if stack == "newest" else 1)
    notebook = lab.open(sources)
    notebook.run_all()
    notebook.wait_finished()
    cells = notebook.cells()

    for index, call in calls.items():
        output = notebook.output(index)
        output.locator("img.widget-image").wait_for()
        assert output.locator(".widget-slider").count() == len(SLIDERS[call])
        for label in SLIDERS[call]:
            before = notebook.picture(output)
            notebook.drag(label, 0.75, output)
            notebook.wait_for_new_picture(before, output)
        assert output.get_by_role("alert").count() == 0
        assert "image/png" in cells[index]["outputs"][-1]["data"]
