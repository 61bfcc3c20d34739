"""One row of the paper at its own size: Table 3, ImgNet10 at 160 px, with 100 training images."""

import functools
import json
from dataclasses import replace
from typing import Any

from torch import nn
from torchvision.transforms import v2

from oatlab import Config, Dataset, Run, evaluate, load
from oatlab.data import as_target, data_folder
from oatlab.experiments import recipe
from oatlab.experiments.runner import Arm, folder_of
from oatlab.files import write_text
from oatlab.models.normalise import normaliser
from oatlab.models.resnet import Block
from oatlab.models.small import conv_norm
from studies import design
from studies.design import Study, finished

GROUP = "imagenette160/n100"
READING_EVERY = 50  # steps
NOTES = (
    "The OOD set is ten crops of 1,928 ImageNet photographs, where the paper had 1.27 million.",
    "The target is a subset of Imagenette. The paper chose its checkpoint on the test set.",
)


def train_and_read_the_test_set(run: Run) -> None:
    """The paper's rule keeps the best reading on the test set. It changes no step of the run."""
    assert run.folder and run.target.test
    file = run.folder / "readings.json"
    readings = json.loads(file.read_text()) if file.exists() else {}
    for step in range(READING_EVERY, (run.config.steps or 0) + 1, READING_EVERY):
        if str(step) not in readings:
            run.train(until=step, progress=False)
            readings[str(step)] = evaluate(run.model, run.target.test, []).accuracy["clean"]
            write_text(file, json.dumps(readings))


def best_reading(arm: Arm, seed: int) -> dict[str, float]:
    folder = folder_of(arm.with_seed(seed), design.folder)
    return {"clean": max(json.loads((folder / "readings.json").read_text()).values())}


@functools.cache
def row() -> Study:
    names = [f"{GROUP}/standard", f"{GROUP}/oat-imgnet990"]
    plan = recipe("table3", "paper", rows=names, validate_every=READING_EVERY)
    arms = [replace(arm, train=train_and_read_the_test_set) for arm in plan.rows]
    return Study("Table 3, ImgNet10 at 160 px, N = 100", arms, range(3), NOTES, extras=best_reading)


def half_resnet(pooled: bool = True, normalise: str = "centre") -> nn.Module:
    """ResNet-18 at half its width, with the stem for 160 px or with the one for 64 px."""
    stem = conv_norm(3, 32, 2, 7 if pooled else 3)
    layers = [normaliser(normalise), *stem, nn.ReLU(), *[nn.MaxPool2d(3, 2, 1)] * pooled]
    for inputs, outputs, stride in ((32, 32, 1), (32, 64, 2), (64, 128, 2), (128, 256, 2)):
        layers += [Block(inputs, outputs, stride), Block(outputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10))


RESIZED_CROPS = v2.Compose([v2.RandomResizedCrop(80), v2.RandomHorizontalFlip()])
# What the paper leaves open. Each choice is tried alone, for the baseline and for OAT.
CHOICES: dict[str, dict[str, Any]] = {
    "recipe": {},
    "resized-crops": {"augment": RESIZED_CROPS},
    "per-image": {"model": functools.partial(half_resnet, normalise="per-image")},
    "unpooled-stem": {"model": functools.partial(half_resnet, pooled=False)},
}
SMALL = Config(
    method="standard", train_size=100, val_size=0, steps=400, batch_size=100, schedule="step"
).replace(weight_decay=2e-4)


def small_arm(choice: str, name: str, held_out: bool, ood: str | None, **settings: Any) -> Arm:
    """The row at half its resolution and half its width, which takes a sixteenth of the work."""
    # Without pooling, images of 40 px give the residual stages the same size, and the same cost.
    pixels = 40 if choice == "unpooled-stem" else 80

    def target(seed: int) -> Dataset:
        full = as_target(load("imagenette-160", pixels))
        return design.with_held_out(full, SMALL.replace(seed=seed)) if held_out else full

    source = str(data_folder() / "scenes.tar.gz") if ood == "scenes" else ood
    parts, against = {"model": half_resnet, **CHOICES[choice]}, ood and f"{choice}/standard"
    config = SMALL.replace(**settings)
    return Arm(f"{choice}/{name}", config, target, source, parts=parts, against=against)


def small_pair(choice: str, held_out: bool) -> list[Arm]:
    its = functools.partial(small_arm, choice, held_out=held_out)
    return [its("standard", ood=None), its("oat", ood="imgnet990-160")]


@functools.cache
def choices() -> Study:
    arms = [arm for choice in CHOICES for arm in small_pair(choice, held_out=True)]
    arms.append(small_arm("recipe", "oat-1000-crops", True, "imgnet990-160", ood_size=1000))
    arms.append(small_arm("recipe", "oat-scenes", True, "scenes"))
    title = "What the paper leaves open, at 80 px and half width, on held-out images"
    return Study(title, arms, [10], (), "held-out training images")


@functools.cache
def confirmed() -> Study:
    """The OAT arm that gained most over its baseline, on new seeds and the test set."""
    record = finished("full-size-choices", choices())
    paired = [arm for arm in choices().arms if arm.against]
    best = max(paired, key=lambda arm: record.difference(arm.name, "clean").mean)
    choice, name = best.name.split("/")
    arms = [
        small_arm(choice, "standard", False, None),
        small_arm(choice, name, False, best.ood, ood_size=best.config.ood_size),
    ]
    return Study("The best of those choices, on new seeds", arms, range(11, 14))


STUDIES = {"full-size": row, "full-size-choices": choices, "full-size-confirm": confirmed}
