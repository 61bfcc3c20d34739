"""A run seen by groups of test images: what is measured, and the panel's two pictures of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from oatlab.data import ImageSet, cue_groups
from oatlab.data.bias import Cue, cue_scores
from oatlab.evaluation.accuracy import sample
from oatlab.evaluation.batches import predict
from oatlab.messages import UserError
from oatlab.training import Run
from oatlab.views import style

MOST_GROUPS = 4  # The plot has so many line styles.
TESTED, PROBED, SHOWN = 1000, 300, 10  # images of a group; under the slope; in the strip
WORST = "worst group"


class Reading(NamedTuple):
    step: int
    accuracy: dict[str, float]  # on each group, and on the worst class of any
    strip: Tensor  # the class predicted for each image of the strip
    response: np.ndarray  # on each probe, the probability of the class that is highest in the cue


@dataclass
class Groups:
    """What `live` makes of its `groups` and `cue`. The strip shows the last group."""

    sets: dict[str, ImageSet]
    strip: ImageSet
    probes: ImageSet | None = None  # OOD images; test images, for a run that has none
    scores: np.ndarray | None = None  # the cue of each probe
    high_class: int = 0

    @classmethod
    def of(cls, run: Run, groups: Mapping[str, ImageSet] | None, cue: Cue | None) -> "Groups":
        if groups is None:
            assert cue is not None
            groups = cue_groups(run.target, cue)
        _check(groups, run)
        sets = {str(name): sample(images, TESTED) for name, images in groups.items()}
        strip = sample(list(sets.values())[-1], SHOWN)
        assert strip.labels is not None and run.target.test is not None
        strip = strip[strip.labels.argsort(stable=True)]
        if cue is None:
            return cls(sets, strip)
        probes = sample(run.target.test if run.ood is None else run.ood, PROBED)
        train = run.target.train
        assert train.labels is not None
        totals = train.labels.bincount(cue_scores(train, cue))
        means = (totals / train.labels.bincount()).nan_to_num(-torch.inf)
        return cls(sets, strip, probes, cue_scores(probes, cue).numpy(), int(means.argmax()))

    def measure(self, run: Run) -> Reading:
        accuracy, by_class = {}, []
        for name, images in self.sets.items():
            assert images.labels is not None
            right = (predict(run.model, images).argmax(1) == images.labels).double()
            accuracy[name] = float(right.mean())
            by_class += [float(right[images.labels == k].mean()) for k in images.labels.unique()]
        response = np.empty(0)
        if self.probes is not None:
            response = predict(run.model, self.probes).softmax(1)[:, self.high_class].numpy()
        guesses = predict(run.model, self.strip).argmax(1)
        return Reading(run.steps_done, {**accuracy, WORST: min(by_class)}, guesses, response)


def _check(groups: Mapping[str, ImageSet], run: Run) -> None:
    if not isinstance(groups, Mapping) or not 1 <= len(groups) <= MOST_GROUPS or WORST in groups:
        raise UserError(
            f"`groups` maps one to {MOST_GROUPS} names, other than {WORST!r}, to labelled "
            'ImageSets, as in groups={"day": test[is_day], "night": test[~is_day]}.'
        )
    for name, images in groups.items():
        if not isinstance(images, ImageSet) or images.labels is None or not len(images):
            raise UserError(f"The group {name!r} must be an ImageSet with images and labels.")
        classes, shape = len(run.target.classes), run.target.train.shape
        if int(images.labels.max()) >= classes or images.shape != shape:
            raise UserError(
                f"The group {name!r} is not of the target's {classes} classes and shape {shape}. "
                "Take it from run.target.test."
            )


class Strip:
    """Images of one group, with the run's prediction under each."""

    def __init__(self, axes: Axes, groups: Groups, classes: tuple[str, ...], font: float) -> None:
        self.labels, self.classes = groups.strip.labels, classes
        for place, image in enumerate(groups.strip.images):
            pixels = image.expand(3, -1, -1).permute(1, 2, 0).numpy()
            axes.imshow(pixels, extent=(place + 0.1, place + 0.9, 0, 0.8), interpolation="nearest")
        axes.set(xlim=(0, SHOWN), ylim=(-0.28, 0.8))
        axes.set_axis_off()
        self._subject = style.literal(f"Test images of the group “{list(groups.sets)[-1]}”")
        self._title = axes.set_title(" ", fontsize=min(font, 13), x=0, ha="left")
        look = {"ha": "center", "va": "top", "fontsize": 9, "parse_math": False}
        self._captions = [
            axes.text(place + 0.5, -0.06, "", look) for place in range(len(groups.strip))
        ]
        self.artists = [self._title, *self._captions]

    def show(self, reading: Reading, colour: str) -> None:
        assert self.labels is not None
        title = f"{self._subject}, and the prediction at step {reading.step:,}"
        self._title.set(text=title, color=colour)
        for text, guess, label in zip(self._captions, reading.strip, self.labels, strict=True):
            mark, weight = ("✓", "normal") if guess == label else ("✗", "bold")
            text.set(text=f"{mark} {self.classes[guess][:10]}", color=colour, weight=weight)


class Slope:
    """Theorem 5: the prediction on OOD images against their cue. OAT flattens it to 1/K."""

    def __init__(self, axes: Axes, groups: Groups, run: Run, cue: Cue, font: float) -> None:
        assert groups.scores is not None
        self.axes, self.scores = axes, groups.scores
        self._lines: dict[str, list] = {}
        name = cue if isinstance(cue, str) else getattr(cue, "__name__", "cue")
        kind = "test" if run.ood is None else "OOD"
        axes.set_title(f"Prediction on {kind} images", fontsize=min(font, 13))
        axes.set_xlabel(style.literal(name.replace("<lambda>", "cue")))
        axes.set_ylabel(style.literal(f"P({run.target.classes[groups.high_class][:12]})"))
        axes.update_datalim([(self.scores.min(), 0), (self.scores.max(), 1)])
        axes.autoscale_view()
        axes.set(xlim=axes.get_xlim(), ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.axhline(1 / len(run.target.classes), color=style.GUIDE, linestyle=":", linewidth=1.2)

    @property
    def artists(self) -> list[Artist]:
        return [line for pair in self._lines.values() for line in pair]

    def show(self, reading: Reading, colour: str) -> None:
        """A dot an image, and a line through the means of each sixth of them."""
        if colour not in self._lines:
            dots = self.axes.plot([], [], ".", color=colour, alpha=0.3, markersize=3.5)
            self._lines[colour] = dots + self.axes.plot([], [], color=colour, lw=2.5, zorder=3)
        dots, line = self._lines[colour]
        dots.set_data(self.scores, reading.response)
        parts = np.array_split(self.scores.argsort(), min(6, len(self.scores)))
        line.set_data(*([it[part].mean() for part in parts] for it in dots.get_data()))
