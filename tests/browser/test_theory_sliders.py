"""Every slider of notebooks 01-03, dragged in a browser after Run All."""

from browser.jupyter_driver import ROOT

TRAINING = ["α", "shared"]
SLIDERS = {
    "01": {"explore_tradeoff": ["η", "λ", "d", "p"]},
    "02": {"explore_theorems": ["η", "λ", "w1", "v", "d"], "explore_training": TRAINING},
    "03": {"explore_label": ["P(q = +1)", "t", "κ", "σ1"], "explore_training": TRAINING},
}


def test_every_slider_redraws_its_figure(lab, stack):
    # The stacks differ only in their widgets, and notebook 01 has every kind that the others use.
    for number in SLIDERS if stack == "newest" else ["01"]:
        drag_all(lab, number)
        lab.close_notebooks()


def drag_all(lab, number):
    notebook = lab.open(next(ROOT.glob(f"notebooks/{number}_*.ipynb")))
    notebook.run_all()
    notebook.wait_finished(timeout=60)
    cells = notebook.cells()

    for call, labels in SLIDERS[number].items():
        (index,) = [i for i, cell in enumerate(cells) if f"plots.{call}(" in cell["source"]]
        output = notebook.output(index)
        output.locator("img.widget-image").wait_for()
        assert output.locator(".widget-slider").count() == len(labels)
        for label in labels:
            before = notebook.picture(output)
            notebook.drag(label, 0.75, output)
            notebook.wait_for_new_picture(before, output)
        assert output.get_by_role("alert").count() == 0
        assert "image/png" in cells[index]["outputs"][-1]["data"]
