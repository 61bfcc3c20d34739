"""The panel's figure. Its artists are made once, and each frame only gives them new numbers."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from oatlab.training import Run
from oatlab.views import curves, style
from oatlab.views.arms import SYMBOLS, Arms, knob_value
from oatlab.views.groups import WORST, Slope, Strip
from oatlab.views.painter import Painter

COLOURS = {"baseline": style.BASELINE, "twin": style.TWIN, "run": style.OAT}  # bottom to top
TEXT_ROOM = 370  # characters × font size that fit beside the plots
UNIFORM = {"color": style.GUIDE, "linestyle": ":", "linewidth": 1.2, "label": "uniform"}


def _layout(arms: Arms) -> tuple[list[Any], list[float]]:
    """The plots' names, row by row, and the rows' heights."""
    if arms.by_group:
        side = "numbers" if arms.cue is None else "slope"
        last = "knob" if arms.run.knob else "target_loss"
        rows = [["accuracy", "numbers"], ["accuracy", side], [last, side], ["strip", "strip"]]
        return rows, [1.0, 1.4, 0.65, 1.15]
    if arms.run.knob:
        rows = [[name, "profile"] for name in ("target_loss", "ood_loss", "knob")]
        return [["accuracy", "numbers"], *rows], [2.6, 1.15, 1.15, 0.8]
    return [["accuracy", "numbers"], ["target_loss", "numbers"]], [2.6, 1.15]


def _accuracies(arms: Arms) -> list[tuple[str, bool, Any]]:
    """Each curve's name, whether it is a watched set, and its line style. Solid matters most."""
    if arms.by_group:
        dashes = ["-", "--", "-.", (0, (8, 2))][: len(arms.by_group.sets)]
        groups = zip(arms.by_group.sets, reversed(dashes), strict=True)
        return [*((name, True, dash) for name, dash in groups), (WORST, True, ":")]
    measures = [("robust", False)] if arms.run.config.method != "standard" else []
    measures += [(name, True) for name in arms.watch]
    others = zip(measures, ["-", ":", "-."], strict=False)
    return [("clean", False, "--"), *((*measure, dash) for measure, dash in others)]


class Dashboard:
    def __init__(self, arms: Arms, projector: bool = False) -> None:
        self.arms = arms
        self._font, self._thickness = (15, 3.0) if projector else (10, 1.8)
        height = 5.6 if arms.by_group else 5.2
        self.figure, _ = style.figure(size=(11, 6.6) if projector else (10, height))
        self.figure.clear()
        rows, heights = _layout(arms)
        self.axes: dict[str, Any] = self.figure.subplot_mosaic(
            rows, height_ratios=heights, width_ratios=[2.2, 1]
        )
        for axes in self.axes.values():
            style.style_axes(axes, self._font)
        # These share the step axis.
        self._stack = {name: self.axes[name] for name, _ in rows if name != "strip"}
        self._accuracies = _accuracies(arms)
        self._lines: dict[tuple[str, str, str], Line2D] = {}
        self._texts: dict[str, Text] = {}
        self._label_stack()
        self.axes["numbers"].set_axis_off()
        if "profile" in self.axes:
            self._label_profile()
        self._strip = self._slope = None
        if arms.by_group:
            classes = arms.run.target.classes
            self._strip = Strip(self.axes["strip"], arms.by_group, classes, self._font)
        if arms.by_group and arms.cue is not None:
            self._slope = Slope(self.axes["slope"], arms.by_group, arms.run, arms.cue, self._font)
        self._painter = Painter(self.figure)

    def frame(self) -> bytes:
        """The picture now, as a PNG."""
        with style.DRAWING:
            furthest = max(run.steps_done for run in self.arms.training)
            span = int(max(self.arms.last_step or curves.round_up(max(furthest, 500)), furthest))
            self.axes["accuracy"].set_xlim(0, 1.01 * span)
            for role in ("run", "baseline", "twin"):
                if (run := getattr(self.arms, role)) is not None:
                    self._update(role, run, span)
            self._fit_heights()
            moving: list[Artist] = [*self._lines.values(), *self._texts.values()]
            moving += self._strip.artists if self._strip else []
            moving += self._slope.artists if self._slope else []
            return self._painter.frame(moving)

    def _label_stack(self) -> None:
        labels = {
            "accuracy": "accuracy (%)",
            "target_loss": "target\nloss",
            "ood_loss": "OOD\nloss",
            "knob": SYMBOLS.get(str(self.arms.run.knob)),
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
            [name if own else f"{name} (validation)" for name, own, _ in self._accuracies],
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
        classes, profile = len(self.arms.run.target.classes), self.axes["profile"]
        profile.set_title("Confidence on OOD images", fontsize=min(self._font, 13))
        profile.set(xlim=(0.5, classes + 0.5), xlabel="class, likeliest first")
        profile.set_ylabel("mean probability (%)")
        profile.yaxis.set_major_formatter(StrMethodFormatter("{x:4.0f}"))
        profile.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        profile.axhline(100 / classes, **UNIFORM)
        profile.legend(loc="upper right", frameon=False, fontsize=self._font)
        if self.arms.run.knob == "alpha":
            self.axes["ood_loss"].axhline(math.log(classes), **UNIFORM)
        baseline, ood = self.arms.baseline, self.arms.run.ood
        if baseline and baseline.ood is None and ood is not None:
            self._line("baseline", "profile").set_data(*curves.borrowed_profile(baseline, ood))

    def _update(self, role: str, run: Run, span: int) -> None:
        drawn = curves.per_step(run, span) | ({"profile": curves.profile(run)} if run.knob else {})
        for name in drawn.keys() & self.axes.keys():
            self._line(role, name).set_data(*drawn[name])
        if self._strip and role == "run":
            self._strip.show(self.arms.readings[run])
        if self._slope:
            colour = self._colour(role)  # The theory's figures draw OAT's shortcut in orange.
            self._slope.show(
                self.arms.readings[run], style.NONROBUST if colour == style.OAT else colour
            )
        latest = []
        for name, is_watched, dash in self._accuracies:
            steps, values = curves.accuracy(run, name, is_watched)
            # A dot on the newest point, so that a curve of one point shows too.
            dot = {"marker": "o", "markevery": [-1] if len(steps) else None}
            self._line(role, "accuracy", dash).set(data=(steps, values), **dot)
            if len(values) and not math.isnan(values[-1]):
                latest.append(f"{name} {values[-1]:.0f}%")
        title = {"run": "OAT" if run.knob else "No OOD data"}.get(role, role.capitalize())
        if run.knob:
            title += f", {SYMBOLS[run.knob]} = {knob_value(run):g}"
        if role == "baseline" and run.config.steps and not run.finished:
            title += f" (unfinished: {run.steps_done:,} steps)"
        numbers = ", ".join(latest[:2])
        size = min(self._font + 1, 14, TEXT_ROOM / max(len(title), len(numbers)))
        self._text(role).set(text=f"{title}\n{numbers}", fontsize=size)

    def _line(self, role: str, name: str, dash: Any = "-") -> Line2D:
        if (role, name, dash) not in self._lines:
            line = Line2D([], [], color=self._colour(role), linestyle=dash)
            if name == "profile" and len(self.arms.run.target.classes) <= 20:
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
                xytext=(0, self._font * (1.5 - 2.9 * len(self._texts))),
                textcoords="offset points",
                color=self._colour(role),
                verticalalignment="top",
                parse_math=False,
                in_layout=False,
            )
        return self._texts[role]

    def _colour(self, role: str) -> str:
        is_a_baseline = role == "run" and not self.arms.run.knob and not self.arms.baseline
        return style.BASELINE if is_a_baseline else COLOURS[role]

    def _fit_heights(self) -> None:
        for name, axes in self.axes.items():
            if lines := [line.get_ydata() for line in self._lines.values() if line.axes is axes]:
                low, high = curves.limits(name, np.concatenate(lines), self.arms.run)
                margin = (0.03 if name in ("accuracy", "profile") else 0.08) * (high - low)
                # Only outwards, or a noisy newest point would make the axis jump to and fro.
                bottom, top = (low, high) if axes.get_autoscaley_on() else axes.get_ylim()
                axes.set_ylim(min(bottom, low - margin), max(top, high + margin))
