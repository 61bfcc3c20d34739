"""What a run is. Its folder's name, the check on resuming and its provenance all come from this."""

import dataclasses
import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from torch import nn

from oatlab.data import Dataset, ImageSet
from oatlab.models.from_timm import Pretrained
from oatlab.training.config import Config, without_hardware
from oatlab.training.fingerprint import fingerprint
from oatlab.training.parts import fixed_tensors, part_name
from oatlab.training.trainer import Trainer

START = "the starting point"  # the key of a user's model's first weights
UNREADABLE = "unreadable "  # begins a fingerprint that matches no other


@dataclass(frozen=True)
class Reference:
    """A set of images or one of the user's parts, known by its content."""

    summary: str  # for people: "1,000 images", or a function's name
    fingerprint: str
    source: str = ""  # the catalogue name or the path of a data set
    shape: tuple[int, ...] = ()  # of its images, as they were loaded
    sampled_fingerprint: str = ""  # only to compare with checkpoints of formats 1 and 2

    def __str__(self) -> str:
        return f"{self.summary} ({self.fingerprint})"


@dataclass(frozen=True)
class Description:
    config: Config
    inputs: Mapping[str, Reference]  # by their keywords in `Run`
    classes: tuple[str, ...]
    pretrained: str | None = None  # the name of a timm model, which the kit can build again
    released: bool = False  # begun in checkpoint format 1 or 2, whose split and defaults it keeps

    def differences(self, other: "Description") -> list[str]:
        """What has changed from this run to `other`, in words."""
        was, now = (vars(without_hardware(each.config)) for each in (self, other))
        found = [
            f"{name} was {json.dumps(was[name])} and is now {json.dumps(now[name])}"
            for name in now
            if was[name] != now[name]
        ]
        if len(self.classes) != len(other.classes):
            found.append(f"there were {len(self.classes)} classes and are {len(other.classes)}")
        for name in {**self.inputs, **other.inputs}:
            before, after = self.inputs.get(name), other.inputs.get(name)
            if after and after.fingerprint.startswith(UNREADABLE):
                found.append(
                    f"{name} holds something, such as an open file, that cannot be compared"
                )
            elif not (before and after and before.fingerprint == after.fingerprint):
                found.append(f"{name} was {before or 'absent'} and is now {after or 'absent'}")
        return found

    @property
    def digest(self) -> str:
        inputs = sorted((name, each.fingerprint) for name, each in self.inputs.items())
        return _hash((without_hardware(self.config), inputs, len(self.classes)))[:10]

    @property
    def folder_name(self) -> str:
        sources = [PurePath(each.source).name for each in self.inputs.values() if each.source]
        words = [*sources, self.config.method, f"seed{self.config.seed}"]
        return f"{_legal(words)}_{self.digest}"

    def with_steps(self, steps: int | None) -> "Description":
        return dataclasses.replace(self, config=self.config.replace(steps=steps))

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Description":
        inputs = {name: Reference(**each) for name, each in stored["inputs"].items()}
        config, classes = Config(**stored["config"]), tuple(stored["classes"])
        return cls(config, inputs, classes, stored["pretrained"], stored["released"])


def describe(trainer: Trainer, sources: Mapping[str, Any], released: bool) -> Description:
    """`sources` are the target, OOD and unlabelled sets as the user gave them."""
    data, model, inputs = trainer.data, trainer.model, {}
    images = {"target": data.target.train, "ood": data.ood, "unlabelled": data.unlabelled}
    for name, used in images.items():
        if used is not None:
            inputs[name] = describe_images(used, sources[name], released)
    if trainer.config.selection == "paper" and data.validation and not released:
        inputs["test set"] = describe_images(data.validation)  # it chooses the best checkpoint

    parts = trainer.parts.given()
    contents = dict(parts)
    if "optimiser" in parts:
        parts["optimiser"] = optimiser = trainer.optimiser.inner
        contents["optimiser"] = [list(model.parameters()), _optimiser_settings(optimiser)]
    if "model" in parts:
        builder, start = parts["model"], start_fingerprint(model)
        if isinstance(builder, nn.Module):
            builder = None
        else:  # Its first weights are seeded. Sums overlook the rounding of other processors.
            sums = [
                f"{weight.detach().cpu().double().abs().sum():.5g}" for weight in model.parameters()
            ]
            start = str(fingerprint([start, sums]))
        parts["model"], contents["model"] = (
            model,
            [builder, trainer.model_fingerprint or uuid.uuid4()],
        )
        inputs[START] = Reference("weights", start)
    for name, content in contents.items():
        found = fingerprint(content, model) or f"{UNREADABLE}{uuid.uuid4().hex[:8]}"
        inputs[name] = Reference(part_name(parts[name]), found)
    pretrained = model.name if isinstance(model, Pretrained) else None
    return Description(trainer.config, inputs, data.target.classes, pretrained, released)


def start_fingerprint(model: nn.Module) -> str:
    return str(fingerprint(fixed_tensors(model)))


def describe_images(images: ImageSet, source: Any = None, released: bool = False) -> Reference:
    name, shape = (source.name, source.train.shape) if isinstance(source, Dataset) else ("", ())
    sampled = images.sampled_fingerprint if released else ""
    return Reference(f"{len(images):,} images", images.fingerprint, name, shape, sampled)


def folder_name(words: Iterable[str], key: object) -> str:
    """A name that is legal on every system: the words to be read, and a hash of `key` to differ."""
    return f"{_legal(words)}_{_hash(key)[:6]}"


def _optimiser_settings(optimiser: Any) -> list[Any]:
    """Settings that are off are left out, so that one which a new torch adds changes nothing."""
    extras = {key: it for key, it in vars(optimiser).items() if not key.startswith("_")}
    extras = {key: it for key, it in extras.items() if key not in ("state", "defaults")}
    groups = [{key: it for key, it in group.items() if it} for group in extras.pop("param_groups")]
    return [type(optimiser), groups, extras]


def _legal(words: Iterable[str]) -> str:
    return "_".join(re.sub(r"\W+", "-", word)[-24:].strip("-") for word in words)


def _hash(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()
