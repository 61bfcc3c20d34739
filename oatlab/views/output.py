"""A cell's output that shows widgets on a live page, and their latest picture once it is saved.

Widgets end with their kernel, and updating their output would break off a drag. So the picture is
a second output, which stays hidden for as long as the widgets are on the page.
"""

import html
import sys
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import traitlets
from IPython.display import display

from oatlab.views import frontend

# JupyterLab writes "model not found" in place of widgets whose kernel has gone.
HIDE_DEAD_WIDGETS = """<style>
.jp-OutputArea-child:has(+ * .oatlab-copy):not(:has(.oatlab-sliders)) { display: none }
</style>"""


class WidgetOutput:
    """Shows `box` at once. Call `update` with each picture that the box shows."""

    def __init__(self, box: Any, picture: bytes, caption: str) -> None:
        self._box, self._name = box, f"oatlab-copy-{box.model_id}"
        self._page = frontend.page()
        self._writer: Any = None
        self._latest: list[dict[str, Any] | None] = []
        if "google.colab" in sys.modules:  # Colab keeps the widgets' state with the notebook.
            self._handles = [_show(frontend.bundle(picture, caption, box))]
            return
        hide = f"<style>.{self._name} {{ display: none !important }}</style>"
        box.children += (widgets.HTML(hide, layout=widgets.Layout(display="none")),)
        box.add_class("oatlab-sliders")
        box._view_count = 0  # Each page that shows the box now adds one.
        box.observe(self._notice_page, "_view_count")
        view = frontend.bundle(picture, "Run this cell to get its sliders.", box)
        del view["image/png"]
        self._latest = [None, self._copy(picture, caption)]
        self._handles = [_show(view), _show(self._latest[1])]

    def update(self, picture: bytes, caption: str) -> None:
        self._write(None, self._copy(picture, caption))

    def replace(self, picture: bytes, caption: str, message: str) -> None:
        """Leave a plain picture and a message in place of the widgets."""
        self._write(frontend.bundle(picture, caption), {"text/plain": message})

    def _write(self, *outputs: dict[str, Any] | None) -> None:
        """None leaves an output as it is."""
        self._latest = list(outputs)
        for handle, forms in zip(self._handles, outputs, strict=False):
            if forms is not None:
                handle.update(forms, raw=True)
        if self._writer:
            self._writer.outputs = self._latest

    def _copy(self, picture: bytes, caption: str) -> dict[str, Any]:
        forms = frontend.bundle(picture, caption)
        source = f"data:image/png;base64,{forms['image/png']}"
        tag = f'<img class="oatlab-copy {self._name}" alt="{html.escape(caption)}" src="{source}">'
        return forms | {"text/html": tag + HIDE_DEAD_WIDGETS}

    def _notice_page(self, _change: Any) -> None:
        """A reloaded page ignores updates of its outputs, so a script there must make them."""
        if self._writer or frontend.page() == self._page:
            return
        import anywidget  # Only a reloaded page needs it.

        class Writer(anywidget.AnyWidget):
            _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
            box_id = traitlets.Unicode().tag(sync=True)
            outputs: Any = traitlets.List().tag(sync=True)

        self._writer = Writer(box_id=self._box.model_id, outputs=self._latest)


def _show(forms: dict[str, Any] | None) -> Any:
    return display(forms, raw=True, display_id=True)
