"""The panel's widgets. They only hold what the user asks for; the loop reads them between steps.

So nothing changes within a step, even on ipykernel 7, which may call widgets from another thread.
"""

import html
from typing import Any, Literal

import ipywidgets as widgets

from oatlab.training import Run
from oatlab.views import frontend, style
from oatlab.views.curves import SYMBOLS
from oatlab.views.live_runs import LiveRuns, knob_value
from oatlab.views.sliders import picture_widget

HIGHEST_ALPHA = 5.0  # The paper's Table 8 goes this far.
CSS = """<style>
.oatlab-panel .widget-html-content { white-space: nowrap; overflow: hidden; padding-left: .5em; }
.jp-Notebook .oatlab-panel .widget-image { max-height: calc(100vh - 210px); object-fit: contain; }
.oatlab-projector { --jp-widgets-font-size: 22px; --jp-widgets-inline-height: 42px;
  --jp-widgets-slider-handle-size: 26px; --jp-widgets-slider-track-thickness: 8px; }
.oatlab-projector * { font-size: 22px; }
</style>"""


class Knob:
    """A slider and a run's α (or γ), each following the other."""

    def __init__(self, run: Run, label: str, colour: str, highest: float) -> None:
        self.run, self._agreed = run, knob_value(run)
        self.slider = widgets.FloatSlider(
            max=highest,
            step=0.01,
            description=f"{label}{SYMBOLS[str(run.knob)]}",
            style={"handle_color": colour, "description_width": "3.6em"},
            layout=widgets.Layout(flex="1 1 0", width="auto", min_width="14em"),
        )
        self._show(self._agreed)

    def sync(self) -> Literal["user", "code"] | None:
        """Pass a change on, whichever side made it, and say who that was."""
        if dragged := (wanted := self.slider.value) != self._agreed:
            setattr(self.run, str(self.run.knob), wanted)
        elif (wanted := knob_value(self.run)) != self._agreed:  # a schedule, or another widget
            self._show(wanted)
        else:
            return None
        self._agreed = wanted
        return "user" if dragged else "code"

    def _show(self, value: float) -> None:
        """Widen the slider, and refine its step, as far as `value` needs."""
        decimals = next((n for n in (2, 3) if round(value, n) == round(value, 9)), 4)
        self.slider.max = max(self.slider.max, value)
        self.slider.step, self.slider.readout_format = 10**-decimals, f".{decimals}f"
        self.slider.value = value


class Controls:
    def __init__(self, runs: LiveRuns, picture: bytes, projector: bool, interactive: bool) -> None:
        self.runs = runs
        self.paused = self.stop_asked = self.fork_asked = False
        self.knobs: list[Knob] = []
        self._pause = _button("Pause", "Hold the training, or let it go on", self._toggle_pause)
        self._stop = _button("Stop", "End this cell; the run can go on later", self._ask_stop)
        self._fork = _button("Fork", "Train a twin of this network beside it", self._ask_fork)
        buttons = [self._pause, self._stop] + ([self._fork] if runs.run.knob else [])
        self._progress = widgets.FloatProgress(max=1.0, layout=widgets.Layout(flex="0 0 8em"))
        self._status = widgets.HTML(layout=widgets.Layout(flex="1 1 0", min_width="0"))
        self._sliders = widgets.HBox(layout=widgets.Layout(flex_flow="row wrap"))
        self.image = picture_widget(picture)
        bar = [] if runs.last_step is None else [self._progress]
        self.box = widgets.VBox(
            [
                widgets.HTML(CSS, layout=widgets.Layout(display="none")),
                frontend.scroll_into_view(),
                self._sliders,
                widgets.HBox([*(buttons if interactive else []), *bar, self._status]),
                self.image,
            ],
            layout=widgets.Layout(max_width="1100px" if projector else "1000px"),
        )
        self.box.add_class("oatlab-panel")
        if projector:
            self.box.add_class("oatlab-projector")
        self.add_knobs()

    def add_knobs(self) -> None:
        """Give a slider to each run that has something to slide and no slider yet."""
        highest = HIGHEST_ALPHA if self.runs.run.knob == "alpha" else 1.0
        looks = [("", style.OAT), ("twin ", style.TWIN)]
        for run, look in list(zip(self.runs.training, looks, strict=False))[len(self.knobs) :]:
            if run.knob:
                self.knobs.append(Knob(run, *look, highest))
        self._sliders.children = [knob.slider for knob in self.knobs]
        self._fork.disabled = self.runs.twin is not None

    def report(self, status: str) -> None:
        self._status.value = html.escape(status)
        if self.runs.last_step:
            # Rounded, so that most frames send nothing.
            self._progress.value = round(self.runs.run.steps_done / self.runs.last_step, 2)

    def freeze(self, picture: bytes, message: str) -> None:
        """Leave only the last picture and a message, for a page whose output cannot be replaced."""
        self.image.value = picture
        self.box.children = [self.image, *map(widgets.Label, message.splitlines())]

    def close(self, keep_sliders: bool = False) -> None:
        """Free the widgets, which the kernel and the page would otherwise hold for ever."""
        if keep_sliders:
            self._sliders.children = []
        for widget in (self.box, self._pause, self._stop, self._fork, self._progress):
            _close(widget)

    def _toggle_pause(self, _button: Any) -> None:
        self.paused = not self.paused
        self._pause.description = "Resume" if self.paused else "Pause"

    def _ask_stop(self, _button: Any) -> None:
        self.stop_asked = True

    def _ask_fork(self, _button: Any) -> None:
        self.fork_asked = True


def _button(label: str, tooltip: str, action: Any) -> Any:
    layout = widgets.Layout(width="6em", flex="0 0 auto")
    button = widgets.Button(description=label, tooltip=tooltip, layout=layout)
    button.on_click(action)
    return button


def _close(widget: Any) -> None:
    parts = [getattr(widget, name, None) for name in ("layout", "style")]
    for child in getattr(widget, "children", ()):
        _close(child)
    for part in filter(None, (widget, *parts)):
        part.close()
