"""Can OAT be made to resist targeted attacks? Each idea costs as many passes as plain OAT-A."""

import dataclasses
import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from oatlab import Config, Run
from oatlab.attacks import Attack, Loss, cross_entropy, cw_margin
from oatlab.experiments.runner import Arm
from oatlab.objectives import Batch
from studies.design import Study, class_arm, finished, on_held_out

# Class size, shrunk with its passes over each image kept. Only the last step is judged.
CONFIG = Config(train_size=400, steps=600, validate_every=600)
FRESH_SEEDS = range(200, 205)


def train_on(
    model: nn.Module, batch: Batch, attack: Attack, on_target: Loss, on_ood: Loss
) -> Tensor:
    """Attack each half of the batch with its own loss, and then learn as usual."""
    n = batch.sizes[0]

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        return torch.cat([on_target(logits[:n], labels[:n]), on_ood(logits[n:], labels[n:])])

    images = attack(model, batch.images, batch.labels, start=batch.start, loss=loss)
    return cross_entropy(model(images), batch.labels)


def margin_on_ood(model: nn.Module, batch: Batch, attack: Attack) -> Tensor:
    """On an OOD image, the attack widens the gap between the two largest logits."""

    def gap(logits: Tensor, _: Tensor) -> Tensor:
        first, second = logits.topk(2).values.unbind(1)
        return first - second

    return train_on(model, batch, attack, cross_entropy, gap)


def targeted_on_ood(model: nn.Module, batch: Batch, attack: Attack) -> Tensor:
    """On an OOD image, the attack aims at one class. The rows are shuffled, so it is random."""

    def aimed(logits: Tensor, _: Tensor) -> Tensor:
        aims = torch.arange(len(logits), device=logits.device) % logits.shape[1]
        return -cross_entropy(logits, aims)

    return train_on(model, batch, attack, cross_entropy, aimed)


def wider_on_ood(model: nn.Module, batch: Batch, attack: Attack) -> Tensor:
    """OOD images have no label to lose, so they are attacked at 2ε."""
    assert batch.start is not None
    n, wide = (
        batch.sizes[0],
        dataclasses.replace(attack, eps=2 * attack.eps, step_size=2 * attack.step_size),
    )
    own = attack(model, batch.images[:n], batch.labels[:n], start=batch.start[:n])
    other = wide(model, batch.images[n:], batch.labels[n:], start=2 * batch.start[n:])
    return cross_entropy(model(torch.cat([own, other])), batch.labels)


def margin_on_target(model: nn.Module, batch: Batch, attack: Attack) -> Tensor:
    """On a target image, the attack is the one that OAT resists least: Carlini and Wagner's."""
    return train_on(model, batch, attack, cw_margin, cross_entropy)


def move_alpha(first: float, last: float, run: Run) -> None:
    while not run.finished:
        run.alpha = first + (last - first) * run.steps_done / (run.config.steps or 1)
        run.advance()


def average_weights(run: Run) -> None:
    """End on a moving average of the weights, over about the last 100 steps."""
    if run.finished:
        return
    average = AveragedModel(run.model, multi_avg_fn=get_ema_multi_avg_fn(0.99), use_buffers=True)
    while not run.finished:
        run.advance()
        average.update_parameters(run.model)
    run.model.load_state_dict(average.module.state_dict())
    run.save()


OBJECTIVES = (margin_on_ood, targeted_on_ood, wider_on_ood, margin_on_target)
# What each idea changes in an Arm. A run's description does not cover `train`, hence the folders.
IDEAS: dict[str, dict[str, Any]] = {
    **{it.__name__.replace("_", "-"): {"parts": {"objective": it}} for it in OBJECTIVES},
    "alpha-rising": {"train": functools.partial(move_alpha, 0, 2), "folder": "alpha-rising"},
    "alpha-falling": {"train": functools.partial(move_alpha, 2, 0), "folder": "alpha-falling"},
    "averaged": {"train": average_weights, "folder": "averaged"},
}
PLAIN = {"oat": 1.0, "oat-alpha2": 2.0}  # so that plain OAT-A is tuned too


def oat(name: str, alpha: float = 1.0, **more: Any) -> Arm:
    return class_arm(name, CONFIG.replace(alpha=alpha), "cifar10", "cifar100", **more)


@functools.cache
def tried() -> Study:
    arms = [class_arm("pgd", CONFIG, "cifar10")]
    arms.append(class_arm("pgd-averaged", CONFIG, "cifar10", against="pgd", **IDEAS["averaged"]))
    for name, alpha in PLAIN.items():
        arms.append(oat(name, alpha, against="pgd" if name == "oat" else "oat"))
    arms += [oat(name, against="oat", **idea) for name, idea in IDEAS.items()]
    return on_held_out("Ideas against targeted attacks", arms, range(3))


@functools.cache
def confirmed() -> Study:
    record = finished("ideas", tried())
    plain, idea = max(PLAIN, key=record.mean), max(IDEAS, key=record.mean)
    arms = [oat(plain, PLAIN[plain], autoattack=True)]
    arms.append(oat(idea, autoattack=True, against=plain, **IDEAS[idea]))
    return Study("The chosen idea against plain OAT-A, on fresh seeds", arms, FRESH_SEEDS)


STUDIES = {"ideas": tried, "ideas-confirm": confirmed}
