"""The remedies on BAR (Nam et al., 2020), whose bias nobody constructed.

Only its test images are free of that bias. A third of them is set aside, for tuning and for
last-layer retraining, and every arm is tested on the rest.
"""

import functools
from dataclasses import replace

import torch
from torch import nn

from oatlab import Config, load, seeds
from oatlab.data import as_ood, data_folder
from oatlab.data.sets import ranks_in_class
from oatlab.models import pretrained
from studies.design import Study, finished
from studies.remedies import Sample, Shortcut
from studies.shortcuts import tuned_arms, tuning_of

CONFIG = Config(
    method="standard", train_size=None, val_size=0, steps=160, batch_size=32, learning_rate=0.05
)
SEEDS = range(400, 403)
OOD = ("scenes.tar.gz", "imagenet-sample.tar.gz")  # of places, which are the cue, and of objects


def network(tuned: tuple[str, ...] = ("layer4", "fc")) -> nn.Module:
    """ImageNet's ResNet-18. Only the `tuned` layers learn, and BatchNorm keeps its statistics."""
    model = pretrained("resnet18.a1_in1k", 6)
    for name, layer in model.network.named_children():
        layer.requires_grad_(name in tuned).eval()
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


@functools.cache
def sample(tuning: bool, seed: int) -> Sample:
    bar = load("bar")
    assert bar.test is not None and bar.test.labels is not None
    rows = torch.randperm(len(bar.test), generator=seeds.generator(0, "BAR"))
    aside, rest = rows[: len(rows) // 3], rows[len(rows) // 3 :]
    aside = aside[torch.randperm(len(aside), generator=seeds.generator(seed, "unbiased"))]
    aside = aside[ranks_in_class(bar.test.labels[aside])[0].argsort(stable=True)]  # classes in turn
    target = replace(bar, test=bar.test[(aside[40:] if tuning else rest).sort().values])
    places, objects = (as_ood(load(data_folder() / name, 160), target) for name in OOD)
    return Sample(target, places, objects, bar.test[aside[:40]])


def shortcut(tuning: bool) -> Shortcut:
    return Shortcut("bar", CONFIG, functools.partial(sample, tuning), {"model": network})


@functools.cache
def tune_bar() -> Study:
    return tuning_of("Remedies on BAR", [shortcut(tuning=True)])


@functools.cache
def bar() -> Study:
    tested = shortcut(tuning=False)
    linear = tested.arm(parts={"model": functools.partial(network, ("fc",))}, learning_rate=1)
    linear = replace(linear, name="bar/linear", against="bar/baseline", label="bar: a linear head")
    arms = [*tuned_arms(tested, finished("tune-bar", tune_bar())), linear]
    return Study("Remedies on BAR", arms, SEEDS)


STUDIES = {"tune-bar": tune_bar, "bar": bar}
