"""Can OAT be made to resist targeted attacks? Each idea costs as many passes as plain OAT-A."""

import dataclasses
import functools

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from oatlab import Config, Run
from oatlab.attacks import Attack, Loss, cross_entropy, cw_margin
from oatlab.objectives import Batch
from studies.design import Arm, Study, Twist, finished, setup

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
    average = AveragedModel(run.model, multi_avg_fn=get_ema_multi_avg_fn(0.99), use_buffers=True)
    while not run.finished:
        run.advance()
        average.update_parameters(run.model)
    run.model.load_state_dict(average.module.state_dict())


OBJECTIVES = (margin_on_ood, targeted_on_ood, wider_on_ood, margin_on_target)
IDEAS = (
    *(Twist(it.__name__.replace("_", "-"), objective=it) for it in OBJECTIVES),
    Twist("alpha-rising", train=functools.partial(move_alpha, 0, 2)),
    Twist("alpha-falling", train=functools.partial(move_alpha, 2, 0)),
    AVERAGED := Twist("averaged", train=average_weights),
)
PLAIN = {"oat": 1.0, "oat-alpha2": 2.0}  # so that plain OAT-A is tuned too


@functools.cache
def tried() -> Study:
    alone, oat = setup(CONFIG, "cifar10"), setup(CONFIG, "cifar10", "cifar100")
    arms = [Arm("pgd", alone), Arm("pgd-averaged", alone, "pgd", twist=AVERAGED)]
    for name, alpha in PLAIN.items():
        plain = setup(CONFIG.replace(alpha=alpha), "cifar10", "cifar100")
        arms.append(Arm(name, plain, "pgd" if name == "oat" else "oat"))
    arms += [Arm(idea.name, oat, "oat", twist=idea) for idea in IDEAS]
    arms = [dataclasses.replace(arm, held_out=True) for arm in arms]
    return Study("Ideas against targeted attacks, on held-out images", arms, range(3))


@functools.cache
def confirmed() -> Study:
    record = finished("ideas", tried())
    plain = max(PLAIN, key=record.mean)
    idea = max(IDEAS, key=lambda idea: record.mean(idea.name))
    rival = setup(CONFIG.replace(alpha=PLAIN[plain]), "cifar10", "cifar100")
    ours = setup(CONFIG, "cifar10", "cifar100")
    arms = [
        Arm(plain, rival, autoattack=("last",)),
        Arm(idea.name, ours, plain, twist=idea, autoattack=("last",)),
    ]
    return Study("The chosen idea against plain OAT-A, on fresh seeds", arms, FRESH_SEEDS)


STUDIES = {"ideas": tried, "ideas-confirm": confirmed}
