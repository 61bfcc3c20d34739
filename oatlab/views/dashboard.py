"""The panel's figure. Its artists are made once, and each frame only gives them new numbers."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from oatlab.evaluation.accuracy import sample
from oatlab.training import Run
from oatlab.training.validation import PROBES, confidence_profile
from oatlab.views import curves, style
from oatlab.views.curves import SYMBOLS
from oatlab.views.groups import WORST, Slope, Strip, SurestOOD
from oatlab.views.live_runs import LiveRuns, knob_value
from oatlab.views.painter import Painter

COLOURS = {"baseline": style.BASELINE, "twin": style.TWIN, "run": style.OAT}  # bottom to top
TEXT_ROOM = 370  # characters × font size that fit beside the plots
UNIFORM = {"color": style.GUIDE, "linestyle": ":", "linewidth": 1.2, "label": "uniform"}


def _layout(runs: LiveRuns) -> tuple[list[Any], list[float]]:
    """The plots' names, row by row, and the rows' heights."""
    if groups := runs.by_group:
        side = "numbers" if groups.probes is None else "slope"
        if groups.diagnose and groups.ood is not None:
            side = "surest"
        last = "knob" if runs.run.knob else "target_loss"
        rows = [["accuracy", "numbers"], ["accuracy", side], [last, side], ["strip", "strip"]]
        return rows, [1.55, 0.85, 0.65, 2.1 if groups.diagnose else 1.15]
    if runs.run.knob:
        rows = [[name, "profile"] for name in ("target_loss", "ood_loss", "knob")]
        return [["accuracy", "numbers"], *rows], [2.6, 1.15, 1.15, 0.8]
    return [["accuracy", "numbers"], ["target_loss", "numbers"]], [2.6, 1.15]


def _accuracies(runs: LiveRuns) -> list[tuple[str, bool, Any]]:
    """Each curve's name, whether it is a watched set, and its line style. Solid matters most."""
    if runs.by_group:
        dashes = ["-", "--", "-.", (0, (8, 2))][: len(runs.by_group.sets)]
        groups = zip(runs.by_group.sets, reversed(dashes), strict=True)
        return [*((name, True, dash) for name, dash in groups), (WORST, True, ":")]
    measures = [("robust", False)] if runs.run.config.method != "standard" else []
    measures += [(name, True) for name in runs.watch]
    others = zip(measures, ["-", ":", "-."], strict=False)
    return [("clean", False, "--"), *((*measure, dash) for measure, dash in others)]


def _limits(name: str, values: np.ndarray, run: Run) -> tuple[float, float]:
    """Room for `values`. Limits move in jumps, because each move costs a new background."""
    chance = math.log(len(run.target.classes))  # the loss of a uniform prediction
    values = values[np.isfinite(values)]
    bottom, top = float(values.min(initial=chance)), float(values.max(initial=0))
    if name == "accuracy":
        return 0, 60 if top <= 60 and run.config.method != "standard" else 100
    if name == "profile":
        return 0, 50 if top <= 50 and len(run.target.classes) > 4 else 100
    if name == "target_loss":
        high = math.ceil(2 * max(top, chance + 0.1)) / 2 if top < 5 else curves.round_up(top)
        return math.floor(2 * bottom) / 2, high
    if name == "ood_loss" and run.knob == "alpha":  # Against a uniform label, no loss is lower.
        return chance, chance + curves.round_up(max(top - chance, 0.2))
    return 0, curves.round_up(max(top, 1))


def _heading(role: str, run: Run, step: int) -> str:
    """Whose figures these are: the run, the α that it had at `step`, and how far it had got."""
    name = "OAT" if run.knob else "No OOD data"
    if role != "run":
        name = "Twin" if role == "twin" else "Reference" if run.knob else "Baseline"
    if run.knob:
        now = knob_value(run)
        then = run.history[run.knob][step - 1] if step else now
        name += f", {SYMBOLS[run.knob]} = {then:g}" + (f", now {now:g}" if now != then else "")
    if run.config.steps and step < run.config.steps:
        return f"{name}\nstep {step:,} of {run.config.steps:,}, unfinished"
    return f"{name}\nstep {step:,}"


class Dashboard:
    def __init__(self, runs: LiveRuns, projector: bool = False) -> None:
        self.runs = runs
        self._font, self._thickness = (15, 3.0) if projector else (10, 1.8)
        self._key_size = 12.5 if projector else 10
        height = 6.2 if runs.diagnose else 5.6 if runs.by_group else 5.2
        self.figure, _ = style.figure(size=(11, height + 1.2) if projector else (10, height))
        self.figure.clear()
        rows, heights = _layout(runs)
        self.axes: dict[str, Any] = self.figure.subplot_mosaic(
            rows, height_ratios=heights, width_ratios=[1.1 if runs.diagnose else 2.2, 1]
        )
        for axes in self.axes.values():
            style.style_axes(axes, self._font)
        # These share the step axis.
        self._stack = {name: self.axes[name] for name, _ in rows if name != "strip"}
        self._accuracies = _accuracies(runs)
        self._lines: dict[tuple[str, str, str], Line2D] = {}
        self._texts: dict[str, Text] = {}
        self._label_stack()
        self.axes["numbers"].set_axis_off()
        if "profile" in self.axes:
            self._label_profile()
        self._tiles: list[Strip | SurestOOD] = []
        self._slope = None
        if groups := runs.by_group:
            for name, kind in (("strip", Strip), ("surest", SurestOOD)):
                if name in self.axes:
                    classes = runs.run.target.classes
                    self._tiles.append(kind(self.axes[name], groups, classes, self._font))
            if "slope" in self.axes and runs.cue is not None:
                self._slope = Slope(self.axes["slope"], groups, runs.run, runs.cue, self._font)
        self._painter = Painter(self.figure)

    def frame(self) -> bytes:
        """The picture now, as a PNG."""
        with style.DRAWING:
            furthest = max(run.steps_done for run in self.runs.training)
            span = int(max(self.runs.last_step or curves.round_up(max(furthest, 500)), furthest))
            self.axes["accuracy"].set_xlim(0, 1.01 * span)
            for role in ("run", "baseline", "twin"):
                if (run := getattr(self.runs, role)) is not None:
                    self._update(role, run, span)
            self._fit_heights()
            moving: list[Artist] = [*self._lines.values(), *self._texts.values()]
            moving += [artist for tiles in self._tiles for artist in tiles.artists]
            moving += self._slope.artists if self._slope else []
            return self._painter.frame(moving)

    def _label_stack(self) -> None:
        labels = {
            "accuracy": "accuracy (%)",
            "target_loss": "target\nloss",
            "ood_loss": "OOD\nloss",
            "knob": SYMBOLS.get(str(self.runs.run.knob)),
        }
        top, *_, bottom = self._stack.values()
        for name, axes in self._stack.items():
            axes.set_ylabel(labels[name])
            ticks = MaxNLocator(7 if axes is top else 3, steps=[1, 2, 5, 10])
            axes.yaxis.set_major_locator(ticks)
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:5.3g}"))  # room to grow
            axes.tick_params(labelbottom=axes is bottom)
            if axes is not top:
                axes.sharex(top)
        top.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 2.5, 5, 10]))
        top.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        bottom.set_xlabel("step")
        self.figure.align_ylabels(list(self._stack.values()))
        legend = top.legend(
            [Line2D([], [], color="black", linestyle=dash) for *_, dash in self._accuracies],
            [name if watched else f"{name} (validation)" for name, watched, _ in self._accuracies],
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=2 if self._font > 12 else 4,
            frameon=False,
            fontsize=self._font,
            borderaxespad=0,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # A watched set's name is the user's text.

    def _label_profile(self) -> None:
        classes, profile = len(self.runs.run.target.classes), self.axes["profile"]
        profile.set_title("Confidence on OOD images", fontsize=min(self._font, 13))
        profile.set(xlim=(0.5, classes + 0.5), xlabel="class, likeliest first")
        profile.set_ylabel("mean probability (%)")
        profile.yaxis.set_major_formatter(StrMethodFormatter("{x:4.0f}"))
        profile.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        profile.axhline(100 / classes, **UNIFORM)
        profile.legend(loc="upper right", frameon=False, fontsize=self._font)
        if self.runs.run.knob == "alpha":
            self.axes["ood_loss"].axhline(math.log(classes), **UNIFORM)
        baseline, ood = self.runs.baseline, self.runs.run.ood
        if baseline and baseline.ood is None and ood is not None:
            means = confidence_profile(baseline.model, sample(ood, PROBES))
            self._line("baseline", "profile").set_data(*curves.profile(means))

    def _update(self, role: str, run: Run, span: int) -> None:
        drawn = curves.per_step(run.history, run.knob, span)
        if run.knob and run.validation["step"]:
            drawn["profile"] = curves.profile(run.validation["ood_profile"][-1])
        for name in drawn.keys() & self.axes.keys():
            self._line(role, name).set_data(*drawn[name])
        for tiles in self._tiles if role == "run" else ():
            tiles.show(self.runs.latest[run], self._colour(role))
        if self._slope:
            self._slope.show(self.runs.latest[run], self._colour(role))
        newest = {}
        for name, is_watched, dash in self._accuracies:
            if is_watched:
                steps, values = curves.percentages(*zip(*run.readings[name].items(), strict=True))
            else:
                steps, values = curves.percentages(run.validation["step"], run.validation[name])
            # A dot on the newest point, so that a curve of one point shows too.
            dot = {"marker": "o", "markevery": [-1] if len(steps) else None}
            self._line(role, "accuracy", dash).set(data=(steps, values), **dot)
            if len(values) and not math.isnan(values[-1]):
                newest[f"{name} {values[-1]:.0f}%"] = int(steps[-1])
        step = max(newest.values(), default=run.steps_done)
        numbers = ", ".join([text for text, at in newest.items() if at == step][:2])
        text = f"{_heading(role, run, step)}\n{numbers}"
        size = min(self._key_size, TEXT_ROOM / max(map(len, text.splitlines())))
        self._text(role).set(text=text, fontsize=size)

    def _line(self, role: str, name: str, dash: Any = "-") -> Line2D:
        if (role, name, dash) not in self._lines:
            line = Line2D([], [], color=self._colour(role), linestyle=dash)
            if name == "profile" and len(self.runs.run.target.classes) <= 20:
                line.set_marker("o")
            line.set(linewidth=self._thickness, markersize=2.6 * self._thickness)
            line.set_zorder(3 + list(COLOURS).index(role))
            self._lines[role, name, dash] = self.axes[name].add_line(line)
        return self._lines[role, name, dash]

    def _text(self, role: str) -> Text:
        """A run's latest numbers, in its colour, which also makes them the key to the colours."""
        if role not in self._texts:
            self._texts[role] = self.axes["numbers"].annotate(
                "",
                (-0.12 if self.axes.keys() & {"profile", "slope"} else 0.04, 1),
                xycoords="axes fraction",
                xytext=(0, 1.5 * self._font - 4 * self._key_size * len(self._texts)),
                textcoords="offset points",
                color=self._colour(role),
                verticalalignment="top",
                parse_math=False,
                in_layout=False,
            )
        return self._texts[role]

    def _colour(self, role: str) -> str:
        is_a_baseline = role == "run" and not self.runs.run.knob and not self.runs.baseline
        return style.BASELINE if is_a_baseline else COLOURS[role]

    def _fit_heights(self) -> None:
        for name, axes in self.axes.items():
            if lines := [line.get_ydata() for line in self._lines.values() if line.axes is axes]:
                low, high = _limits(name, np.concatenate(lines), self.runs.run)
                margin = (0.03 if name in ("accuracy", "profile") else 0.08) * (high - low)
                # Only outwards, or a noisy newest point would make the axis jump to and fro.
                bottom, top = (low, high) if axes.get_autoscaley_on() else axes.get_ylim()
                axes.set_ylim(min(bottom, low - margin), max(top, high + margin))
