"""Rebuilding a stored run's model and data from its description."""

import os
from collections.abc import Sequence
from typing import Any

from torch import nn

from oatlab import seeds
from oatlab.data import Dataset, ImageSet, as_target, biased, fit, load
from oatlab.data.bias import SUFFIX
from oatlab.data.catalogue import CATALOGUE
from oatlab.messages import UserError
from oatlab.models.from_timm import architecture
from oatlab.training.batches import SOURCES
from oatlab.training.checkpoint import Checkpoint
from oatlab.training.description import Description
from oatlab.training.parts import ModelSource, Parts, copy_of, network_of
from oatlab.training.splits import prepare, released_target


def stored_model(stored: Checkpoint, given: ModelSource) -> nn.Module:
    """The checkpoint's model, in eval mode and on the CPU. `given` is the user's, if it was one."""
    description, weights = stored.description, stored.state["learner"]["model"]
    model: Any
    with seeds.seeded("replaced by the stored weights"):
        if given is not None:
            model = copy_of(given) if isinstance(given, nn.Module) else given()
        elif description.pretrained:
            model = architecture(description.pretrained, num_classes=len(description.classes))
        elif own := description.inputs.get("model"):
            raise UserError(
                f"This run trained a network of your own ({own.summary}), which only your code can "
                "build. Pass it as oatlab.Run.load(folder, model=...), or load model.pt into it."
            )
        else:
            classes, shape = len(weights["classifier.weight"]), description.inputs["target"].shape
            model = network_of(description.config, classes, tuple(shape))
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(f"The weights in {stored.file} do not fit this model: {error}") from error
    model.classes = description.classes
    return model.eval()


def stored_inputs(description: Description, given: dict[str, Any]) -> dict[str, Any]:
    """The data sets and the parts of a stored run: those that are given, or else loaded by name."""
    given = {name: value for name, value in given.items() if value is not None}
    for name, each in description.inputs.items():
        if name not in given and _can_load(each.source):
            given[name] = load_at(each.source, each.shape)
    keywords = (*SOURCES, *Parts.__dataclass_fields__)
    if missing := [name for name in description.inputs if name in keywords and name not in given]:
        raise UserError(
            "To go on, this run needs what its folder cannot hold. Pass it as you did before: "
            f"oatlab.Run.load(folder, {', '.join(f'{name}=...' for name in missing)})."
        )
    return given


def stored_test_set(description: Description, source: str | None) -> ImageSet:
    """A stored run's test images, or those of the data set `source`, in the run's shape."""
    trained_on = description.inputs["target"]
    is_biased, name = trained_on.source.endswith(SUFFIX), trained_on.source.removesuffix(SUFFIX)
    if source is None and not _can_load(name):
        raise UserError("The run's data set cannot be loaded by name. Give its path with --target.")
    dataset = load_at(source or name, trained_on.shape)
    by_position = description.released and dataset.name == name
    target = released_target(dataset) if by_position else as_target(dataset)
    if is_biased:  # Every sample of the two classes has the same test images.
        target = biased(target, description.classes, strength=0, size=2)
    elif dataset.name == name and not dataset.catalogued:
        # Only a hold-out by content is sure to keep the trained images out once files have changed.
        fingerprints = target.train.fingerprint, target.train.sampled_fingerprint
        if trained_on.fingerprint not in fingerprints and (by_position or dataset.test):
            raise UserError(
                f"The training images of {name} have changed since this run, so its test images "
                "may have been trained on. Restore them, or name new images with --target."
            )
        if by_position:
            target = prepare(description.config, dataset, released=True).target
    assert target.test is not None
    return fit(target.test, tuple(trained_on.shape))


def _can_load(name: str) -> bool:
    return name in CATALOGUE or os.path.exists(name)


def load_at(name: str, shape: Sequence[int]) -> Dataset:
    """A data set, at the size that a stored run had it."""
    dataset = load(name)
    return dataset if dataset.train.shape[1:] == tuple(shape[1:]) else load(name, shape[-1])
