"""A shortcut in photographs: a biased collector, a paired interval, and brightness jitter."""

import math

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from oatlab.exercises import Exercise, Function, plain
from oatlab.exercises.gpu import on_gpu
from oatlab.exercises.tensors import TensorExercise, uniform


def _darkest(images: Tensor, share: float, *, mistake: str = "") -> Tensor:
    scores = images[:, 0].mean((1, 2)) if mistake == "red" else images.mean((1, 2, 3))
    order = scores.argsort(descending=mistake == "brightest")
    chosen = order[: round(share * len(images))]
    return chosen if mistake == "indices" else images[chosen]


def _paired_interval(ours: list[float], theirs: list[float], *, mistake: str = "") -> list[float]:
    gaps, n = np.subtract(ours, theirs), len(ours)
    spread = gaps.std(ddof=0 if mistake == "population" else 1)
    if mistake == "unpaired":
        spread = math.hypot(np.std(ours, ddof=1), np.std(theirs, ddof=1))
    t = 1.96 if mistake == "normal" else stats.t.ppf(0.95 if mistake == "90%" else 0.975, n - 1)
    half = t * spread / (1 if mistake == "no root" else math.sqrt(n))
    return [gaps.mean() - half, gaps.mean() + half]


def _jitter(images: Tensor, factors: Tensor, *, mistake: str = "") -> Tensor:
    factors = factors.view(-1, 1, 1, 1)
    changed = images + factors - 1 if mistake == "added" else images * factors
    return changed if mistake == "no clamp" else changed.clamp(0, 1)


darkest = TensorExercise(
    _darkest,
    lambda answer: [answer(uniform(20, 3, 4, 4), 0.3), answer(uniform(10, 3, 4, 4), 0.5)],
    "Give each image one number, its mean over channels, rows and columns, and sort by that.",
    {
        "Those are the brightest. Sort upwards.": "brightest",
        "Average over all three channels.": "red",
        "Those are the indices. Return the images that they pick.": "indices",
    },
    read=lambda images: sorted(plain(images)),  # Their order does not matter.
)

paired_interval = Exercise(
    _paired_interval,
    lambda answer: [answer([71, 80, 76], [60, 66, 67]), answer([5, 9, 4, 7, 6], [4, 9, 5, 5, 3])],
    "Subtract seed by seed first, and use only those gaps.",
    {
        "Pair the runs: take the spread of the gaps.": "unpaired",
        "1.96 is for many seeds. Use Student's t.": "normal",
        "A 95% interval leaves 2.5% in each tail: use 0.975.": "90%",
        "The mean varies less than one gap does: divide by √n.": "no root",
        "A sample's s.d. divides by n − 1: ddof=1.": "population",
    },
    tolerance=1e-3,
)


def _try_jitter(answer: Function) -> None:
    images = uniform(4, 3, 5, 5).contiguous(memory_format=torch.channels_last)  # as in a run
    answer(on_gpu(images), on_gpu(torch.tensor([0.4, 1.0, 1.3, 1.6])))


jitter = TensorExercise(
    _jitter,
    _try_jitter,
    "Each image has one factor. Give the factors the shape (n, 1, 1, 1) before you multiply.",
    {
        "Keep the pixels within [0, 1].": "no clamp",
        "Multiply by the factor; do not add.": "added",
    },
)
