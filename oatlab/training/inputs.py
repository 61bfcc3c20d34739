"""Checking what a `Run` is given, and bringing it into the form that the step needs."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from oatlab import models, seeds, tuning
from oatlab.data import Dataset, ImageSet, as_ood, fit
from oatlab.evaluation.accuracy import sample
from oatlab.evaluation.batches import predict
from oatlab.messages import UserError, announce
from oatlab.objectives import METHODS, Objective
from oatlab.training.config import Config

ModelSource = nn.Module | Callable[[], nn.Module] | None


def objective_of(config: Config) -> Objective | None:
    """The method's objective, given the settings that it names. None is Algorithm 1's own."""
    if (objective := METHODS[config.method]) is None:
        return None
    names = list(inspect.signature(objective).parameters)[3:]
    settings = {name: value for name, value in vars(config).items() if name in names}
    return functools.partial(objective, **settings)


def network_of(config: Config, classes: int, shape: tuple[int, ...]) -> nn.Module:
    return models.build(
        config.model, classes, shape, width=config.width, normalise=config.normalise
    )


def make_model(config: Config, source: ModelSource, target: Dataset, device: torch.device) -> Any:
    """The run's network. A user's own is trained in place; a function is called under the seed."""
    classes, shape = len(target.classes), target.train.shape
    with seeds.seeded(config.seed, "weights"):
        if source is None:
            model = network_of(config, classes, shape)
        else:
            model = source() if callable(source) and not isinstance(source, nn.Module) else source
        if not isinstance(model, nn.Module):
            raise UserError(
                "model= takes a torch.nn.Module, or a function that builds one. Choose one of the "
                "kit's by name in the Config."
            )
        model.to(device)
        if source is not None and (got := predict(model, target.train[:2]).shape[1:]) != (classes,):
            raise UserError(
                f"The model must give {classes} logits an image, one a class, but its output has "
                f"shape {tuple(got)}. Change its last layer."
            )
    if tuning.memory_format(model) == torch.channels_last:
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model.train()


def ood_images(config: Config, source: Dataset | ImageSet, target: Dataset) -> ImageSet:
    images = as_ood(source, target)
    # A sourced pool is ranked, best first. A set with labels may be stored class by class.
    ranked = (source.train if isinstance(source, Dataset) else source).labels is None
    return images[: config.ood_size] if ranked else sample(images, config.ood_size)


def unlabelled_images(config: Config, source: Dataset | ImageSet, target: Dataset) -> ImageSet:
    """The extra images, with their labels only if those are the target's classes."""
    if not isinstance(source, Dataset | ImageSet):
        raise UserError(f"unlabelled must be a data set, not {source!r:.60}. Use oatlab.load(...).")
    images = source.train if isinstance(source, Dataset) else source
    if isinstance(source, Dataset) and tuple(source.classes) != tuple(target.classes):
        images = ImageSet(images.images)
    if len(images) == 0:
        raise UserError("The unlabelled set has no images. To train without it, leave it out.")
    if images.labels is not None:
        if int(images.labels.max()) >= len(target.classes):
            raise UserError(
                f"The unlabelled images have labels up to {int(images.labels.max())}, but the "
                f"target has {len(target.classes)} classes. Pass ImageSet(them.images) to have a "
                "model label them."
            )
        announce("The unlabelled images came with labels, which serve as their pseudo-labels.")
    return fit(sample(images, config.unlabelled_size), target.train.shape)


def identity(
    config: Config,
    target: Dataset,
    ood: ImageSet | None,
    unlabelled: ImageSet | None,
    own_model: nn.Module | None,
    own_objective: Any,
) -> dict[str, Any]:
    """What a run is: a resumed run must have the same "config" and "inputs"."""
    inputs = {
        "target set": describe_images(target.train),
        "OOD set": describe_images(ood),
        "unlabelled set": describe_images(unlabelled),
        "own model": _describe(own_model),
        "own objective": _describe(own_objective),
    }
    shape = list(target.train.shape)
    return {"config": dict(vars(config)), "inputs": inputs, "target": target.name, "shape": shape}


def describe_images(images: ImageSet | None) -> str | None:
    return None if images is None else f"{len(images):,} images ({images.fingerprint})"


def _describe(thing: Any) -> str | None:
    if thing is None:
        return None
    if isinstance(thing, nn.Module):
        return f"{type(thing).__name__} of {sum(p.numel() for p in thing.parameters()):,} weights"
    thing = getattr(thing, "func", thing)  # a functools.partial
    return getattr(thing, "__name__", type(thing).__name__)
