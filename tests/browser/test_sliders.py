import pytest
from nbconvert import HTMLExporter

from browser.jupyter_driver import wait_until

CELL = """
from oatlab.views import Slider, explore, figure

made, axes = figure()
(line,) = axes.plot([0, 1], [0, 1])

def draw(slope):
    if slope > 0.9:
        raise ValueError("too <b>steep</b>")
    line.set_ydata([0, slope])
    return [line]

explore(made, draw, slope=Slider("slope", 0.0, 1.0, 0.2))
"""
LATER = """
import os, time
while not os.path.exists({signal!r}):
    time.sleep(0.02)
explore(figure(size=(4, 12))[0], lambda size: None, size=Slider("size", 0.0, 1.0, 0.2))
"""
VERSIONS = """
import sys, ipykernel, ipywidgets, IPython
print("torch" in sys.modules, ipykernel.__version__, ipywidgets.__version__, IPython.__version__)
"""


def test_a_slider_redraws_shows_its_errors_and_saves_its_last_picture(lab, stack):
    notebook = lab.open([CELL, VERSIONS])
    notebook.run_all()
    notebook.wait_finished()
    torch_loaded, *versions = notebook.output(1).inner_text().split()
    assert torch_loaded == "False"
    assert (versions == ["6.17.1", "7.7.1", "7.34.0"]) == (stack == "colab")

    before = notebook.picture()
    assert 0.6 < notebook.drag("slope", 0.7) < 0.8
    notebook.wait_for_new_picture(before)

    notebook.drag("slope", 1.0)
    notebook.page.get_by_role("alert").get_by_text("ValueError: too <b>steep</b>").wait_for()

    page, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook.save())  # as nbviewer
    assert "data:image/png;base64" in page
    assert "widget-view" not in page

    seen = notebook.picture()
    assert notebook.output(0).locator("img:visible").count() == 1
    wait_until(lambda: notebook.saved_picture(0) == seen, "the last picture to be saved")

    notebook.reload()
    slope = notebook.drag("slope", 0.4)

    def move_is_saved():
        caption = notebook.save().cells[0].outputs[-1].data["text/plain"]
        return caption.endswith(f"= {slope:g}") and notebook.saved_picture(0) == notebook.picture()

    wait_until(move_is_saved, "a move after a reload to be saved")
    for session in lab.api("sessions"):
        if session["path"] == notebook.path.name:
            lab.api(f"sessions/{session['id']}", "DELETE")
    notebook.reload()
    notebook.wait_idle()
    notebook.output(0).get_by_text("model not found").wait_for(state="attached")
    assert notebook.output(0).inner_text().strip() == ""
    assert notebook.output(0).locator("img:visible").count() == 1


@pytest.mark.parametrize("pointer", ["away", "over", "dragging"])
def test_new_sliders_scroll_into_view_unless_a_slider_is_in_use(lab, tmp_path, pointer):
    signal = tmp_path / "go"
    notebook = lab.open([CELL, LATER.format(signal=str(signal))], size=(1280, 1300))
    notebook.run_all()
    waiting_to_scroll = notebook.page.locator("[onanimationstart]")
    first = notebook.slider("slope")
    first.wait_for()
    waiting_to_scroll.wait_for(state="detached")
    notebook.hover_handle(first)
    top = first.bounding_box()["y"]
    if pointer == "dragging":
        notebook.page.mouse.down()
    if pointer != "over":
        notebook.page.mouse.move(200, top + 100)

    signal.touch()
    notebook.slider("size").wait_for()
    waiting_to_scroll.wait_for(state="detached")
    assert (first.bounding_box()["y"] != top) == (pointer == "away")
