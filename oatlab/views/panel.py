"""The live panel: train in the cell, and between steps answer the widgets and paint if due."""

import statistics
import time
from collections import deque
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from IPython.display import display

from oatlab.data import ImageSet
from oatlab.data.bias import Cue
from oatlab.messages import UserError, announce, duration
from oatlab.training import Run
from oatlab.views import frontend, style
from oatlab.views.arms import Arms
from oatlab.views.controls import Controls
from oatlab.views.dashboard import Dashboard
from oatlab.views.pump import Pump
from oatlab.views.reloads import Reloads
from oatlab.views.sliders import error_html

# The wait between frames, in multiples of a frame's cost to the kernel; on a laptop the browser
# takes as much again from the same cores. Frames come sooner just after a slider has moved, when
# someone is watching closely, and in a paced run, which has time to spare.
SPACING, EAGER_SPACING, EAGER_SECONDS = 100, 12, 3.0
PLOTTED = {"watch", "groups", "cue"}  # Naming one of these arguments replaces all three.
CAPTION = "Training curves"
NO_PUMP = (
    "This kernel cannot answer widgets while a cell runs. The plots are live; to change the "
    "slider, interrupt the kernel, move it, and call oatlab.live(run) again."
)

# The arguments of each call that was stopped early, for the call that goes on with its run.
_stopped: "WeakKeyDictionary[Run, dict[str, Any]]" = WeakKeyDictionary()


class Interrupted(KeyboardInterrupt):
    """Ends a "Run All". The panel has said why, so IPython is asked to show no traceback."""

    def _render_traceback_(self) -> list[str]:
        return ["Interrupted. The cells that were waiting have not run."]


def live(
    run: Run,
    *,
    baseline: Run | None = None,
    twin: Run | None = None,
    watch: Mapping[str, ImageSet] | None = None,
    schedule: Mapping[int, float] | None = None,
    until: int | None = None,
    pace: float | None = None,
    projector: bool = False,
    cue: Cue | None = None,
    groups: Mapping[str, ImageSet] | None = None,
) -> Run | None:
    """Train `run` under a slider and live plots.

    After Stop or an interrupt, the next call keeps whichever arguments it does not give anew.

    baseline: a trained run, whose curves are laid underneath.
    twin: a fork of `run`, trained beside it. The Fork button makes one.
    watch: labelled images by name, whose accuracy is plotted at each validation.
    schedule: slider moves to make for you: {300: 1.0} sets α to 1 once 300 steps are done.
        Moving the slider yourself, or pressing Fork, cancels the rest.
    until: the step to stop at, if that is before the run's end.
    pace: the most steps a second, so that a small network leaves time to watch and drag.
    projector: larger type and thicker lines.
    cue: "brightness", "blueness" or a function from images to scores. The panel then follows the
        test images that agree with it and those that conflict, and the prediction on OOD images.
    groups: labelled images by name, to follow in place of those two groups.

    Returns the twin, if there is one. With no browser, it trains and then shows the last picture.
    """
    given: dict[str, Any] = {
        "twin": twin,
        "baseline": baseline,
        "watch": watch,
        "schedule": schedule,
        "until": until,
        "pace": pace,
        "groups": groups,
        "cue": cue,
    }
    options = {name: value for name, value in given.items() if value is not None}
    earlier = _stopped.get(run, {}) if isinstance(run, Run) else {}
    if options.keys() & PLOTTED:
        earlier = {name: value for name, value in earlier.items() if name not in PLOTTED}
    options = earlier | options
    projector = options.pop("projector", False) or projector
    arms = Arms(run, **options)
    try:
        if frontend.has_browser():
            Panel(arms, projector).train()
        else:
            _train_unwatched(arms, projector)
    finally:
        _stopped.pop(run, None)
        if arms.steps_left:
            _stopped[run] = {name: getattr(arms, name) for name in given} | {"projector": projector}
    return arms.twin


def _train_unwatched(arms: Arms, projector: bool) -> None:
    if arms.last_step is None:
        raise UserError(
            "This run has no step limit, and with no browser there is no Stop button. "
            "Give a limit: oatlab.live(run, until=1000)."
        )
    try:
        while arms.steps_left:
            arms.advance()
    except KeyboardInterrupt:
        arms.save()
        raise  # Ctrl-C must end a script.
    else:
        arms.save()
    finally:
        if frontend.kernel() is not None:
            dashboard = Dashboard(arms, projector)
            dashboard.frame()
            display(frontend.bundle(style.png(dashboard.figure), CAPTION), raw=True)


class Panel:
    def __init__(self, arms: Arms, projector: bool) -> None:
        self.arms = arms
        self.pump = Pump.attach(frontend.kernel())
        self.dashboard = Dashboard(arms, projector)
        self.controls = Controls(arms, self.dashboard.frame(), projector, self.pump is not None)
        self.reloads = self.pump and Reloads(self.pump, self.controls.box)
        self._interrupted = self._lost = False
        self._costs = deque([0.02], maxlen=5)
        self._painted = self._moved = -EAGER_SECONDS
        self._stale = False
        self._steps, self._seconds = 0, 0.0  # of this call, without its pauses

    def train(self) -> None:
        if self.pump is None:
            announce(NO_PUMP)
        self.controls.report(self._status())
        first = frontend.bundle(self.controls.image.value, CAPTION, self.controls.box)
        output = display(first, raw=True, display_id=True)
        try:
            try:
                self._loop()
            except KeyboardInterrupt:
                self._interrupted = True
            self.arms.save()
        except Exception as error:
            forms = {"text/html": error_html(error), "text/plain": str(error)}
            display(forms, raw=True)
            raise  # Later cells of a "Run All" must not go on as if there were a result.
        finally:
            self._leave_picture(output)
        if self.arms.steps_left:
            announce(self._farewell())
        if self._interrupted or self._lost:
            raise Interrupted

    def _loop(self) -> None:
        controls = self.controls
        while self.arms.steps_left:
            self._listen()
            if controls.stop_asked or (self.pump and self.pump.rerun()):
                return
            if self._must_end_unseen():
                self._lost = True
                return
            if controls.fork_asked and self.arms.twin is None:
                self.arms.fork()
                controls.add_knobs()
                self._notice_move()
            for knob in controls.knobs:
                if mover := knob.sync():
                    self._notice_move()
                if mover == "user" and knob.run is self.arms.run:
                    self.arms.schedule = {}
            self._paint_if_due()
            if controls.paused:
                controls.report(self._status())
                time.sleep(0.02)
                continue
            began = time.perf_counter()
            self.arms.advance(between=self._listen)
            self._keep_pace(began)
            self._seconds += time.perf_counter() - began
            self._steps += 1
            self._stale = True

    def _must_end_unseen(self) -> bool:
        """A reload has lost the panel. Only a long run, with a folder, trains on without it."""
        if not (self.pump and self.reloads and self.reloads.panel_is_lost()):
            return False
        awaited = self.controls.paused or self.pump.new_page_request is not None
        return awaited or self.arms.run.folder is None or self.arms.last_step is None

    def _listen(self) -> None:
        if self.pump:
            self.pump()
        if self.controls.stop_asked:
            self.controls.report(self._status())  # A large network's step takes a while to end.

    def _keep_pace(self, began: float) -> None:
        if self.arms.pace:
            due = began + 1 / (self.arms.pace * len(self.arms.training))
            while (wait := due - time.perf_counter()) > 0 and not self.controls.stop_asked:
                time.sleep(min(wait, 0.02))
                self._listen()

    def _notice_move(self) -> None:
        self._moved, self._stale = time.perf_counter(), True

    def _paint_if_due(self) -> None:
        now = time.perf_counter()
        eager = self.arms.pace or now - self._moved < EAGER_SECONDS
        spacing = EAGER_SPACING if eager else SPACING
        # The median, so that one frame with a new background does not freeze the next.
        if self._stale and now - self._painted >= spacing * statistics.median_low(self._costs):
            self.controls.image.value = self.dashboard.frame()
            self.controls.report(self._status())
            self._painted, self._stale = time.perf_counter(), False
            self._costs.append(self._painted - now)

    def _progress(self) -> str:
        last = self.arms.last_step
        return f"step {self.arms.run.steps_done:,}" + (f" of {last:,}" if last else "")

    def _farewell(self) -> str:
        if not self.arms.steps_left:
            return f"Ended at {self._progress()}."
        why = ", as the page was reloaded" if self._lost else ""
        unfinished = " Other cells will see an unfinished run." if self.arms.last_step else ""
        anew = "resumes from its folder" if self.arms.run.folder else "starts from step 0"
        return (
            f"Stopped at {self._progress()}{why}.{unfinished}\n"
            "To go on with the same plots and twin, call oatlab.live(run) on this run in a new "
            f"cell. A cell that makes the run again {anew}."
        )

    def _status(self) -> str:
        status = self._progress()
        if self.controls.stop_asked:
            return f"{status}, stopping"
        if self.controls.paused:
            return f"{status}, paused"
        if self.arms.last_step and self._seconds > 0.5:
            return f"{status}, {duration(self.arms.steps_left * self._seconds / self._steps)} left"
        return status

    def _leave_picture(self, output: Any) -> None:
        """Replace the widgets by a plain picture, which a saved notebook can show anywhere."""
        self.dashboard.frame()
        picture = style.png(self.dashboard.figure)
        last = frontend.bundle(picture, CAPTION)
        self.controls.report(f"{self._progress()}, ended")  # Another view may outlive the output.
        output.update(last, raw=True)
        if self.pump and (request := self.pump.rerun()):
            # Running the cell again has cleared its output, and other cells may be queued first.
            self.pump.show_under(request, last)
        elif self.reloads and self.reloads.panel_is_lost():
            self.reloads.show_in_next_cell(last, self._farewell())
        if self.pump and self.pump.new_pages:
            self.controls.freeze(picture, self._farewell())
            return
        keep_sliders = self.pump is None and bool(self.arms.steps_left)
        self.controls.close(keep_sliders)
        if keep_sliders:
            for knob in self.controls.knobs:
                knob.slider.observe(lambda _, knob=knob: knob.sync(), "value")
                display(knob.slider)
