"""Sliders that redraw a figure."""

import html
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import ipywidgets as widgets
from IPython.display import display
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from oatlab.views import frontend
from oatlab.views.output import WidgetOutput
from oatlab.views.painter import Painter
from oatlab.views.style import DRAWING, png


@dataclass(frozen=True)
class Slider:
    """A number to drag. Integer `low`, `high` and `step` give integer values.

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
    caption = _caption(controls, values)
    with DRAWING:
        moving = draw(**values)
        picture = png(figure, caption)
        figure.set_layout_engine("none")
    if not frontend.has_browser():
        if frontend.kernel() is not None:
            display(frontend.bundle(picture, caption), raw=True)
        return

    painter = Painter(figure)
    painter.frame(moving)  # The background is drawn now, so that the first move is quick too.
    inputs = {name: control.widget() for name, control in controls.items()}
    image = picture_widget(picture)
    problem = widgets.HTML()
    row = widgets.HBox(list(inputs.values()), layout=widgets.Layout(flex_flow="row wrap"))
    box = widgets.VBox([frontend.scroll_into_view(), row, image, problem])
    output = WidgetOutput(box, picture, caption)

    def redraw(_change: Any) -> None:
        now = {name: widget.value for name, widget in inputs.items()}
        caption = _caption(controls, now)
        try:
            with DRAWING:
                image.value = frame = painter.frame(draw(**now), caption)
                output.update(frame, caption)
            problem.value = ""
        except Exception as error:  # Jupyter would put it in a log that nobody opens.
            problem.value = error_html(error)

    for widget in inputs.values():
        widget.observe(redraw, "value")


def _caption(controls: dict[str, Slider | Choice], values: dict[str, Any]) -> str:
    shown = {name: f"{it:g}" if isinstance(it, float) else it for name, it in values.items()}
    return "Drawn at " + ", ".join(f"{controls[name].label} = {it}" for name, it in shown.items())


def picture_widget(picture: bytes) -> Any:
    """An image that keeps its shape, and shrinks to fit a narrow window."""
    layout = widgets.Layout(max_width="100%", height="auto", align_self="flex-start", margin="0")
    return widgets.Image(value=picture, format="png", layout=layout)


def error_html(error: BaseException) -> str:
    text = html.escape(f"{type(error).__name__}: {error}")
    return f'<div role="alert" style="border-left:4px solid #D55E00;padding-left:.6em">{text}</div>'
