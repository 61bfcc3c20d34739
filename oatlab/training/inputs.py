"""Checking what a `Run` is given, and bringing it into the form that the step needs."""

import functools
import inspect
import math
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from oatlab import models, seeds, tuning
from oatlab.adapter import HALF_TYPES
from oatlab.attacks import Attack
from oatlab.data import Dataset, ImageSet, as_ood, fit, load
from oatlab.data.catalogue import CATALOGUE
from oatlab.evaluation.accuracy import sample
from oatlab.evaluation.batches import predict
from oatlab.messages import UserError, announce, memory_advice, warn
from oatlab.models.from_timm import Pretrained, architecture
from oatlab.objectives import METHODS, Objective
from oatlab.training.config import Config

ModelSource = nn.Module | Callable[[], nn.Module] | None


# The settings that a user's own part takes the place of.
REPLACED_BY = {
    "model": ("model", "width", "normalise"),
    "attack": ("attack", "attack_steps", "attack_step_size", "attack_batchnorm"),
    "augment": ("augment",),
    "optimiser": ("learning_rate", "momentum", "nesterov", "weight_decay"),
}


def check_own_parts(config: Config, own: dict[str, Any]) -> None:
    """Refuse a setting that one of the user's own parts would leave with no effect."""
    if own["attack"] is not None and config.method == "standard" and own["objective"] is None:
        raise UserError('method="standard" makes no attack. To train with yours, use method="pgd".')
    for part, names in REPLACED_BY.items():
        for name in names if own[part] is not None else ():
            value = getattr(config, name)
            if value in (getattr(Config, name), _setting_of(own[part], name)):
                continue
            message = (
                f"The Config's {name}={value!r} would have no effect, because your own {part} is "
                f"used. Leave it out of the Config, and build it into your {part} if you want it."
            )
            # Arms that share one Config may use the kit's network beside the user's.
            if name not in ("model", "width"):
                raise UserError(message)
            warn(message)


def _setting_of(part: Any, name: str) -> Any:
    """The value of a setting that would agree with the user's part."""
    if isinstance(part, torch.optim.Optimizer):
        return part.param_groups[0].get("lr" if name == "learning_rate" else name)
    if isinstance(part, Attack):
        return getattr(part, name.removeprefix("attack_"), None)
    return "none" if name == "normalise" else None


def announce_subset(config: Config, target: Dataset) -> None:
    """The default train_size suits the course's experiments, and surprises on a user's images."""
    is_cut = len(target.train) > (config.train_size or math.inf)
    if is_cut and config.train_size == Config.train_size and target.name not in CATALOGUE:
        announce(
            f"Training on {config.train_size:,} of your {len(target.train):,} training images, as "
            "train_size says by default. Set it to None to use them all."
        )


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
    with seeds.seeded(config.seed, "weights"), memory_advice("Choose a smaller network."):
        if source is None:
            model = network_of(config, classes, shape)
        else:
            model = source() if callable(source) and not isinstance(source, nn.Module) else source
        if not isinstance(model, nn.Module):
            raise UserError(
                "model= takes a torch.nn.Module, or a function that builds one. Choose one of the "
                "kit's by name in the Config."
            )
        if any(weight.dtype in HALF_TYPES for weight in model.parameters()):
            announce(
                "The model's weights are now float32, as 16 bits would round small updates away. "
                'For mixed precision, set precision="bf16" or "fp16".'
            )
            model.float()
        model.to(device)
        if source is not None and (got := predict(model, target.train[:2]).shape[1:]) != (classes,):
            raise UserError(
                f"The model must give {classes} logits an image, one a class, but its output has "
                f"shape {tuple(got)}. Change its last layer."
            )
    if tuning.memory_format(model) == torch.channels_last:
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def frozen_layers(model: nn.Module) -> list[str]:
    """The layers that the user put in eval mode, to stay so while the rest is trained.

    If the whole model is in eval mode, these are the layers whose own weights are frozen too.
    """

    def has_frozen_weights(layer: nn.Module) -> bool:
        return {weight.requires_grad for weight in layer.parameters(recurse=False)} == {False}

    resting = ((name, layer) for name, layer in model.named_modules() if not layer.training)
    return [name for name, layer in resting if model.training or has_frozen_weights(layer)]


def set_training_mode(model: nn.Module, frozen: list[str]) -> None:
    if not model.training:
        model.train()
    for name in frozen:
        model.get_submodule(name).training = False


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
    own: dict[str, Any],
) -> dict[str, Any]:
    """What a run is: a resumed run must have the same "config" and "inputs"."""
    inputs = {
        "target set": describe_images(target.train),
        "OOD set": describe_images(ood),
        "unlabelled set": describe_images(unlabelled),
        **{f"own {name}": _describe(part) for name, part in own.items()},
    }
    return {
        "config": dict(vars(config)),
        "inputs": inputs,
        "target": target.name,
        "shape": list(target.train.shape),
        "classes": list(target.classes),
        "pretrained": own["model"].name if isinstance(own["model"], Pretrained) else None,
    }


def source_names(**sources: Dataset | ImageSet | None) -> dict[str, list[Any]]:
    """The name and the shape of each source that has a name, for `load_at`."""
    named = {role: data for role, data in sources.items() if isinstance(data, Dataset)}
    return {role: [data.name, list(data.train.shape)] for role, data in named.items() if data.name}


def stored_network(identity: dict[str, Any], weights: dict[str, Any]) -> nn.Module:
    """A stored run's model, in eval mode, if it is one that the kit can build."""
    with seeds.seeded("replaced by the stored weights"):
        if name := identity.get("pretrained"):
            model: nn.Module = architecture(name, num_classes=len(identity["classes"]))
        elif own := identity["inputs"]["own model"]:
            raise UserError(
                f"This run trained a network of your own ({own}), which only your code can build. "
                "Pass it as oatlab.Run.load(folder, model=...), or load model.pt into it."
            )
        else:
            classes = len(weights["classifier.weight"])
            model = network_of(Config(**identity["config"]), classes, tuple(identity["shape"]))
    model.load_state_dict(weights)
    return model.eval()


def can_load(name: str) -> bool:
    return bool(name) and (name in CATALOGUE or os.path.exists(name))


def load_at(name: str, shape: list[int]) -> Dataset:
    """A data set, at the size that a stored run had it."""
    dataset = load(name)
    return dataset if list(dataset.train.shape[1:]) == shape[1:] else load(name, shape[-1])


def describe_images(images: ImageSet | None) -> str | None:
    return None if images is None else f"{len(images):,} images ({images.fingerprint})"


def _describe(thing: Any) -> str | None:
    if thing is None:
        return None
    if isinstance(thing, nn.Module):
        return f"{type(thing).__name__} of {sum(p.numel() for p in thing.parameters()):,} weights"
    if isinstance(thing, torch.optim.Optimizer):
        names = ("lr", "momentum", "weight_decay")
        groups = [{n: float(g[n]) for n in names if n in g} for g in thing.param_groups]
        return f"{type(thing).__name__}{groups}"
    if isinstance(thing, Attack):
        return repr(thing)
    thing = getattr(thing, "func", thing)  # a functools.partial
    return getattr(thing, "__name__", type(thing).__name__)
