"""Sliders that redraw a figure."""

import html
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import ipywidgets as widgets
from IPython.display import display
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from oatlab.views import frontend
from oatlab.views.painter import Painter
from oatlab.views.style import DRAWING, png

# JupyterLab writes "model not found" in place of widgets whose kernel has gone.
HIDE_DEAD_WIDGETS = """<style>
.jp-OutputArea-child:has(+ * .oatlab-copy):not(:has(.oatlab-sliders)) { display: none }
</style>"""


@dataclass(frozen=True)
class Slider:
    """A number to drag. Whole `low`, `high` and `step` give whole values.

    With `log=True` the limits are still values, and `step` is in powers of ten.
    """

    label: str
    low: float
    high: float
    value: float
    step: float | None = None
    log: bool = False

    def widget(self) -> Any:
        shared = {
            "value": self.value,
            "description": self.label,
            "style": {"description_width": "initial"},
            "layout": widgets.Layout(width="22em", margin="2px 1.5em 2px 0"),
        }
        if self.log:
            low, high = math.log10(self.low), math.log10(self.high)
            step = self.step or (high - low) / 100
            return widgets.FloatLogSlider(min=low, max=high, step=step, **shared)
        if all(isinstance(number, int) for number in (self.low, self.high, self.step)):
            return widgets.IntSlider(min=self.low, max=self.high, step=self.step, **shared)
        step = self.step or (self.high - self.low) / 100
        decimals = max(2, math.ceil(-math.log10(step)))
        return widgets.FloatSlider(
            min=self.low, max=self.high, step=step, readout_format=f".{decimals}f", **shared
        )


@dataclass(frozen=True)
class Choice:
    """One of a few named cases."""

    label: str
    options: tuple[Any, ...]
    value: Any

    def widget(self) -> Any:
        return widgets.Dropdown(
            options=self.options,
            value=self.value,
            description=self.label,
            style={"description_width": "initial"},
            layout=widgets.Layout(width="22em", margin="2px 1.5em 2px 0"),
        )


def explore(
    figure: Figure, draw: Callable[..., Iterable[Artist] | None], /, **controls: Slider | Choice
) -> None:
    """Show `figure` with `controls`, and call `draw(name=value, ...)` whenever one moves.

    `draw` changes the figure in place. If it returns the artists that it changed (the same objects
    each time), only they are painted, which is about ten times as quick as painting everything.
    With no browser, as under nbconvert, the figure is shown once at the controls' first values.
    """
    values = {name: control.value for name, control in controls.items()}
    with DRAWING:
        moving = draw(**values)
        picture = png(figure)
        figure.set_layout_engine("none")
    if not frontend.has_browser():
        if frontend.kernel() is not None:
            display(frontend.bundle(picture, _caption(values)), raw=True)
        return

    painter = Painter(figure)
    painter.frame(moving)  # The background is drawn now, so that the first move is quick too.
    inputs = {name: control.widget() for name, control in controls.items()}
    image = picture_widget(picture)
    problem = widgets.HTML()
    row = widgets.HBox(list(inputs.values()), layout=widgets.Layout(flex_flow="row wrap"))
    box = widgets.VBox([frontend.scroll_into_view(), row, image, problem])
    save = _show_with_copy(box, picture, _caption(values))

    def redraw(_change: Any) -> None:
        now = {name: widget.value for name, widget in inputs.items()}
        try:
            with DRAWING:
                image.value = frame = painter.frame(draw(**now))
            save(frame, _caption(now))
            problem.value = ""
        except Exception as error:  # Jupyter would put it in a log that nobody opens.
            problem.value = error_html(error)

    for widget in inputs.values():
        widget.observe(redraw, "value")


def _caption(values: dict[str, Any]) -> str:
    return "Figure at " + ", ".join(f"{name} = {value}" for name, value in values.items())


def _show_with_copy(box: Any, picture: bytes, caption: str) -> Callable[[bytes, str], None]:
    """Show the widgets, and return a function that sets the picture which the notebook saves.

    Widgets end with their kernel, and updating their output would break off a drag. So the picture
    is a second output, which stays hidden for as long as the widgets are on the page.
    """
    if "google.colab" in sys.modules:  # Colab keeps the widgets' state with the notebook.
        display(frontend.bundle(picture, caption, box), raw=True)
        return lambda picture, caption: None

    name = f"oatlab-copy-{box.model_id}"
    hide = f"<style>.{name} {{ display: none !important }}</style>"
    box.children += (widgets.HTML(hide, layout=widgets.Layout(display="none")),)
    box.add_class("oatlab-sliders")

    def copy(picture: bytes, caption: str) -> dict[str, Any]:
        forms = frontend.bundle(picture, caption)
        source = f"data:image/png;base64,{forms['image/png']}"
        tag = f'<img class="oatlab-copy {name}" alt="{html.escape(caption)}" src="{source}">'
        return forms | {"text/html": tag + HIDE_DEAD_WIDGETS}

    view = frontend.bundle(picture, "Run this cell to get its sliders.", box)
    del view["image/png"]
    display(view, raw=True)
    output = display(copy(picture, caption), raw=True, display_id=True)
    return lambda picture, caption: output.update(copy(picture, caption), raw=True)


def picture_widget(picture: bytes) -> Any:
    """An image that keeps its shape, and shrinks to fit a narrow window."""
    layout = widgets.Layout(max_width="100%", height="auto", align_self="flex-start", margin="0")
    return widgets.Image(value=picture, format="png", layout=layout)


def error_html(error: BaseException) -> str:
    text = html.escape(f"{type(error).__name__}: {error}")
    return f'<div role="alert" style="border-left:4px solid #D55E00;padding-left:.6em">{text}</div>'
