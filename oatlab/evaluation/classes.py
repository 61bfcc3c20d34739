"""Matching a data set's classes with a model's outputs."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from oatlab.data import ImageSet
from oatlab.data.readers.labels import class_order, spelling
from oatlab.messages import UserError, join_names


def class_names(owner: object) -> tuple[str, ...]:
    """The `classes` of a model or a data set, if they are names."""
    if isinstance(owner, nn.DataParallel | nn.parallel.DistributedDataParallel):
        owner = owner if hasattr(owner, "classes") else owner.module
    names = getattr(owner, "classes", ())
    named = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return tuple(names) if named else ()


def are_positions(names: Sequence[str]) -> bool:
    """Whether the names are absent, or only count 0, 1, 2, as those of unnamed classes do."""
    return all(name == str(index) for index, name in enumerate(names))


def match_classes(model_classes: Sequence[str], images: ImageSet) -> ImageSet:
    """`images`, with labels that index `model_classes`. Names match whatever their letter case.

    If either side only counts its classes, and the names do not match, the labels stay as they are.
    """
    assert images.labels is not None
    names, by_spelling = images.classes, defaultdict(list)
    for index, name in enumerate(model_classes):
        by_spelling[spelling(name)].append(index)

    def position(name: str) -> int:
        found = by_spelling[spelling(name)]
        found = found if len(found) == 1 else [it for it in found if model_classes[it] == name]
        return found[0] if len(found) == 1 else -1

    if not names or not model_classes or names == tuple(model_classes):
        return images
    positions = torch.tensor([position(name) for name in names])
    needed = range(len(names)) if are_positions(names) else images.labels.unique().tolist()
    if unknown := [names[label] for label in needed if positions[label] < 0]:
        if are_positions(names) or are_positions(model_classes):
            return images
        raise UserError(
            f"The images have classes that the model was not trained on: {join_names(unknown)}. "
            f"The model's are: {join_names(model_classes, 10)}. If they are the same classes under "
            "other names, rename the images' classes, or set model.classes to the images' names in "
            "the order of the model's outputs."
        )
    matched = images.with_labels(positions[images.labels])
    matched.classes = tuple(model_classes)
    return matched


def check_order(predictions: Tensor, labels: Tensor, names: Sequence[str]) -> None:
    """Refuse labels that fit the predictions far better in another usual order of the `names`."""
    index = {name: position for position, name in enumerate(names)}
    for order in (sorted(names), sorted(names, key=str.casefold), class_order(names)):
        if len(order) != len(index):
            continue  # a name is repeated
        to_names = torch.tensor([index[name] for name in order])
        for relabel in (to_names, to_names.argsort()):  # either side may have the other order
            other = relabel[labels]
            gain = (predictions == other).double() - (predictions == labels).double()
            moved = labels[other != labels].unique()
            # Better on most of the classes that move, and by more than chance (a sign test).
            most_classes = (labels.bincount(gain)[moved] > 0).sum() > max(1, len(moved) / 2)
            if most_classes and gain.sum() > 2.5 * gain.abs().sum().sqrt():
                raise UserError(
                    "The model and the images seem to number their classes differently. "
                    f"{(predictions == labels).double().mean():.0%} of the predictions fit the "
                    f"order {join_names(names)}, but {(predictions == other).double().mean():.0%} "
                    f"fit if one side has {join_names(order)}. Set model.classes to the class "
                    "names in the order of the model's outputs, and test on a set with class names."
                )
