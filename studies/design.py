"""A study is a list of arms and of seeds. It becomes one record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from oatlab import Config, Dataset, Run, UserError, recorded
from oatlab.experiments.records import Record
from oatlab.experiments.scales import Setup

ATTACKED = ("clean", "pgd20", "cw20")


@dataclass(frozen=True)
class Twist:
    """What a `Config` cannot say. Arms with the same setup and twist name share their runs."""

    name: str = ""
    objective: Callable | None = None
    train: Callable[[Run], object] = lambda run: run.train(progress=False)
    target: Callable[[int], Dataset] | None = None  # from the seed
    ood: Callable[[int], Dataset] | None = None  # from the seed


@dataclass(frozen=True)
class Arm:
    name: str
    setup: Setup
    against: str | None = None  # the arm that it is paired with
    paper: dict[str, float] = field(default_factory=dict)
    held_out: bool = False  # tested on images set aside from the training set, not on the test set
    twist: Twist = field(default_factory=Twist)
    autoattack: tuple[str, ...] = ()  # the checkpoints that meet it
    chosen: str | None = None  # the checkpoint that its tuning picked
    measure: Callable | None = None  # further metrics, from the model and the seed
    extras: Callable[[int], dict[str, float]] | None = None  # further figures, from the seed


@dataclass(frozen=True)
class Study:
    title: str
    arms: Sequence[Arm]
    seeds: Sequence[int]
    notes: Sequence[str] = ()


class NotReady(Exception):
    """A study is planned from another's record, which is not yet whole."""


def finished(name: str, study: Study) -> Record:
    try:
        record = recorded(name)
    except UserError:
        raise NotReady(name) from None
    for arm in study.arms:
        if len(record.rows.get(arm.name, {}).get("runs", ())) < len(study.seeds):
            raise NotReady(name)
    return record


def setup(config: Config, target: str, ood: str | None = None) -> Setup:
    """At 32 px, and tested as the class-size recipes are."""
    if config.method == "standard":
        return Setup(config, target, 32, ood, None, ("clean",), None, None, None)
    return Setup(config, target, 32, ood, None, ATTACKED, 2000, 500, None)
