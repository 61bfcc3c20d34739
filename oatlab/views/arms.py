"""What a panel trains: a run and perhaps its twin, kept level. Nothing here draws."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from weakref import WeakKeyDictionary

from oatlab.data import ImageSet
from oatlab.data.bias import Cue
from oatlab.evaluation import evaluate
from oatlab.messages import UserError
from oatlab.training import Run
from oatlab.training.config import validation_interval
from oatlab.views.groups import Groups, Reading

SYMBOLS = {"alpha": "α", "gamma": "γ"}
MOST_WATCHED = 2  # The plot has two line styles to spare.

# run -> name -> step -> accuracy. Kept beside the run, so that a second call goes on with a curve.
_watched: "WeakKeyDictionary[Run, dict[str, dict[int, float]]]" = WeakKeyDictionary()


def watched(run: Run, name: str) -> dict[int, float]:
    """The accuracy of `run` on the watched images `name`, by step."""
    return _watched.setdefault(run, {}).setdefault(name, {})


def knob_value(run: Run) -> float:
    return float(getattr(run, str(run.knob)))


@dataclass
class Arms:
    """The arguments of `oatlab.live`, checked, and the rule for which run steps next."""

    run: Run
    twin: Run | None = None
    baseline: Run | None = None
    watch: Mapping[str, ImageSet] = field(default_factory=dict)
    schedule: Mapping[int, float] = field(default_factory=dict)
    until: int | None = None
    pace: float | None = None
    groups: Mapping[str, ImageSet] | None = None
    cue: Cue | None = None

    def __post_init__(self) -> None:
        self._check_runs()
        self._check_options()
        self.by_group: Groups | None = None
        if self.groups is not None or self.cue is not None:
            self.by_group = Groups.of(self.run, self.groups, self.cue)
        self.readings: dict[Run, Reading] = {}  # the latest of each run
        for run in filter(None, (self.baseline, *self.training)):
            self._measure(run)

    @property
    def training(self) -> list[Run]:
        return [self.run] if self.twin is None else [self.run, self.twin]

    @property
    def last_step(self) -> int | None:
        """Where this call ends, or None if only Stop ends it."""
        limits = [limit for limit in (self.until, self.run.config.steps) if limit is not None]
        return min(limits, default=None)

    @property
    def steps_left(self) -> float:
        end = math.inf if self.last_step is None else self.last_step
        return sum(max(0, end - run.steps_done) for run in self.training if not run.finished)

    def advance(self, between: Callable[[], None] | None = None) -> None:
        """One step of whichever run is behind."""
        run = min((run for run in self.training if not run.finished), key=lambda r: r.steps_done)
        if run is self.run and run.steps_done in self.schedule:
            setattr(run, str(run.knob), self.schedule[run.steps_done])
        run.advance(between)
        ends = run.finished or run.steps_done == self.until
        if run.steps_done % validation_interval(run.config) == 0 or ends:
            self._measure(run)

    def fork(self) -> None:
        """Make the twin. It starts at the other extreme: the knob off if it was on, else on."""
        on = 1.0 if self.run.knob == "alpha" else 0.5
        self.twin = self.run.fork(**{str(self.run.knob): 0.0 if knob_value(self.run) else on})
        self.schedule = {}  # A move made for the user would now spoil their comparison.
        _watched[self.twin] = copy.deepcopy(_watched.get(self.run, {}))
        self._measure(self.twin)

    def save(self) -> None:
        for run in self.training:
            run.save()

    def _measure(self, run: Run) -> None:
        for name, images in self.watch.items():
            if run.steps_done not in watched(run, name):
                report = evaluate(run.model, images, attacks=[])
                watched(run, name)[run.steps_done] = report.accuracy["clean"]
        if self.by_group:
            self.readings[run] = self.by_group.measure(run)
            for name, accuracy in self.readings[run].accuracy.items():
                watched(run, name)[run.steps_done] = accuracy

    def _check_runs(self) -> None:
        others = {"twin": self.twin, "baseline": self.baseline}
        given = {"run": self.run} | {name: run for name, run in others.items() if run is not None}
        for name, run in given.items():
            if not isinstance(run, Run):
                raise UserError(
                    f"`{name}` must be an oatlab.Run, not {type(run).__name__}. "
                    "Make one with oatlab.Run(config, target, ood)."
                )
        if len(set(map(id, given.values()))) < len(given):
            raise UserError("`run`, `twin` and `baseline` must be different runs.")
        if self.twin is not None and self.twin.knob != self.run.knob:
            raise UserError("`twin` must use OOD data as `run` does. Make it with run.fork(...).")
        if self.baseline is not None and self.baseline.steps_done == 0:
            raise UserError("The baseline has no curves yet. Train it first: baseline.train().")

    def _check_options(self) -> None:
        if self.until is not None and not _is_step(self.until):
            raise UserError(f"`until` is a step number such as 500, not {self.until!r}.")
        if self.pace is not None and not (isinstance(self.pace, int | float) and self.pace > 0):
            raise UserError(f"`pace` is steps a second, such as 50, not {self.pace!r}.")
        if not (
            isinstance(self.watch, Mapping)
            and len(self.watch) <= MOST_WATCHED
            and all(isinstance(s, ImageSet) and s.labels is not None for s in self.watch.values())
        ):
            raise UserError(
                f"`watch` names at most {MOST_WATCHED} labelled ImageSets, "
                'as in watch={"no texture": shapes.test}.'
            )
        if self.watch and (self.groups is not None or self.cue is not None):
            raise UserError("`watch` cannot go with `groups` or `cue`. Put its sets in `groups`.")
        if self.schedule and self.run.knob is None:
            raise UserError("This run has no OOD data, so there is no α for `schedule` to move.")
        if not isinstance(self.schedule, Mapping) or not all(map(_is_step, self.schedule)):
            raise UserError(
                "`schedule` maps step numbers to the slider's values, "
                f"as in {{0: 0.0, 300: 1.0}}, not {self.schedule!r}."
            )
        distinct = {repr(value): value for value in self.schedule.values()}
        for value in distinct.values():  # Config refuses a bad one now, rather than mid-run.
            self.run.config.replace(**{str(self.run.knob): value})


def _is_step(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0
