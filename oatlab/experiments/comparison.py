"""`compare`: an experiment of your own, with arms written as dictionaries."""

import copy
import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from oatlab.data import Dataset, as_target
from oatlab.evaluation.accuracy import plan_attacks
from oatlab.experiments.records import Difference, Record, mean_and_spread, paired_difference
from oatlab.experiments.runner import Arm, Setup, run_arms
from oatlab.messages import UserError
from oatlab.training import Config, Run
from oatlab.training.folder import folder_name

__all__ = ["compare", "mean_and_spread", "paired_difference"]

RUN_KEYWORDS = inspect.signature(Run).parameters.keys() - {"config", "target", "out"}


class Comparison(Record):
    """A record whose arms you named yourself."""

    def values(self, arm: str, metric: str = "worst", checkpoint: str = "last") -> list[float]:
        return super().values(arm, metric, checkpoint)

    def difference(
        self, arm: str, metric: str = "worst", checkpoint: str = "last", against: str | None = None
    ) -> Difference:
        return super().difference(arm, metric, checkpoint, against)

    @property
    def results(self) -> dict[str, list[dict[str, Any]]]:
        """For each arm and seed, what its result.json holds."""
        return {arm: [run["result"] for run in row["runs"]] for arm, row in self.rows.items()}


def compare(
    config: Config,
    target: Dataset,
    arms: Mapping[str, Mapping[str, Any]],
    *,
    seeds: int | Iterable[int] = 3,
    attacks: Sequence[str] | None = None,
    test_size: int | None = None,
    out: str | Path | None = None,
) -> Comparison:
    """Train and test every arm on every seed. The first arm is the one to beat.

    An arm maps `Config` settings, and keywords of `Run` such as ood and model, to values:
    `{"baseline": {}, "OAT": {"ood": ood}, "smoothing": {"label_smoothing": 0.5}}`.
    With `out`, finished runs are skipped and an unfinished one resumes.
    """
    seed_list = list(range(seeds) if isinstance(seeds, int) else seeds)
    if not seed_list or len(set(seed_list)) < len(seed_list):
        raise UserError(f"seeds must be a count, or a list with no repeats, not {seeds!r}.")
    is_nested = isinstance(arms, Mapping) and all(isinstance(a, Mapping) for a in arms.values())
    if not is_nested or not arms:
        raise UserError('arms maps names to settings: {"baseline": {}, "OAT": {"ood": ood}}.')
    plans = {str(name): _plan(config, arm) for name, arm in arms.items()}
    if attacks is None:
        adversarial = any(settings.method != "standard" for settings, _ in plans.values())
        attacks = ["pgd20", "cw20"] if adversarial else []
    metrics = ("clean", *plan_attacks(attacks, config.eps))
    target = as_target(target)

    planned = []
    for name, (settings, keywords) in plans.items():
        ood = keywords.get("ood")
        setup = Setup(
            settings,
            target.name,
            ood=None if ood is None else getattr(ood, "name", "") or "OOD images",
            pixels=target.train.shape[-1],
            metrics=metrics,
            test_size=test_size,
            one_test=True,
            eps=config.eps,  # Every arm meets the same attack, whatever ε it was trained with.
        )
        inputs = functools.partial(_inputs, settings, target, keywords)
        first, folder = next(iter(plans)), folder_name([name], name)
        planned.append(Arm(name, setup, against=first, inputs=inputs, folder=folder))
    return Comparison(**vars(run_arms(planned, seed_list, out, "Comparison")))


def _plan(config: Config, arm: Mapping[str, Any]) -> tuple[Config, dict[str, Any]]:
    """An arm's `Config`, and its keywords for `Run`."""
    keywords = {key: value for key, value in arm.items() if key in RUN_KEYWORDS}
    for key in keywords.keys() & vars(config).keys():
        if isinstance(keywords[key], str | bool):  # the setting of that name: model="resnet18"
            del keywords[key]
    settings = config.replace(**{key: value for key, value in arm.items() if key not in keywords})
    if settings.steps is None:
        raise UserError("A comparison needs runs that end. Give the Config a number of steps.")
    return settings, keywords


def _inputs(config: Config, target: Dataset, keywords: dict[str, Any], seed: int) -> dict[str, Any]:
    inputs = {"config": config.replace(seed=seed), "target": target, **keywords}
    if isinstance(inputs.get("model"), nn.Module):
        inputs["model"] = copy.deepcopy(inputs["model"])  # Each run starts afresh.
    return inputs
