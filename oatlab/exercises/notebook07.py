"""Choosing OOD images: removing the shared feature, a score for a set, and its rank correlation."""

from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from oatlab.exercises import Exercise
from oatlab.exercises.gpu import on_gpu
from oatlab.exercises.tensors import TensorExercise, uniform


def _equalise(images: Tensor, level: float, *, mistake: str = "") -> Tensor:
    axes = {"whole batch": (0, 1, 2, 3), "each channel": (2, 3)}.get(mistake, (1, 2, 3))
    shifted = images - images.mean(axes, keepdim=True) + level
    return shifted if mistake == "no clamp" else shifted.clamp(0, 1)


def _coverage(own: Tensor, other: Tensor, *, mistake: str = "") -> float:
    distance = float(torch.cdist(own, other).amin(0 if mistake == "axis" else 1).mean())
    return distance if mistake == "sign" else -distance


equalise = TensorExercise(
    _equalise,
    lambda answer: [answer(uniform(4, 3, 2, 2), level) for level in (0.7, torch.tensor(0.3))],
    "Subtract each image's own mean, and add the level.",
    {
        "Each image needs a shift of its own.": "whole batch",
        "That takes the colour away too. Shift all three channels alike.": "each channel",
        "Keep the pixels within [0, 1].": "no clamp",
    },
)

coverage = TensorExercise(
    _coverage,
    lambda answer: [answer(on_gpu(uniform(5, 3)), on_gpu(uniform(4, 3)))],
    "For each target image, take the distance to its nearest OOD image. Then average.",
    {
        "Find a neighbour for each target image, not each OOD one.": "axis",
        "Higher must be better: return minus the distance.": "sign",
    },
)


def _pearson(first: Any, second: Any) -> float:
    return float(np.asarray(np.corrcoef(first, second))[0, 1])


spearman = Exercise(
    lambda scores, gains: float(stats.spearmanr(scores, gains).statistic),
    lambda answer: [answer([0.3, -2.0, 0.1, 5.0, 0.2], [4.0, 1.0, 9.0, 7.0, 2.0])],
    "Replace each value by its place in the sorted list, and correlate those.",
    {
        "Correlate the ranks, not the values.": _pearson,
        "One argsort gives the order. A second gives the ranks.": lambda *both: _pearson(
            *np.argsort(both)
        ),
    },
)
