"""`compare`: several arms over the same seeds, and their paired differences."""

import copy
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scipy import stats
from torch import nn

from oatlab.data import Dataset
from oatlab.evaluation.accuracy import plan_attacks
from oatlab.messages import UserError, announce
from oatlab.training import Config, Run
from oatlab.training.folder import folder_name
from oatlab.training.results import record

RUN_KEYWORDS = ("ood", "model", "objective", "unlabelled")
CHECKPOINTS = {"last": "accuracy", "best": "best_accuracy"}


class Difference(NamedTuple):
    """The mean over seeds of a paired difference, and its 95% interval (Student's t)."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        interval = f"{100 * self.low:+.1f} to {100 * self.high:+.1f}"
        return f"{100 * self.mean:+.1f} ({'one seed' if math.isinf(self.low) else interval})"


def paired_difference(ours: Sequence[float], theirs: Sequence[float]) -> Difference:
    gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
    mean, half = statistics.mean(gaps), math.inf
    if len(gaps) > 1:
        half = float(stats.t.ppf(0.975, len(gaps) - 1)) * statistics.stdev(gaps) / len(gaps) ** 0.5
    return Difference(mean, mean - half, mean + half)


def mean_and_spread(values: Sequence[float]) -> str:
    """In percent, with the standard deviation over seeds if there are several."""
    spread = f" ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{100 * statistics.mean(values):.1f}{spread}"


@dataclass(frozen=True, repr=False)
class Comparison:
    """`results[arm]` has, for each seed, what result.json holds."""

    results: dict[str, list[dict[str, Any]]]

    def values(self, arm: str, metric: str = "worst", checkpoint: str = "last") -> list[float]:
        """One accuracy a seed."""
        results = pick("arm", arm, self.results)
        key = pick("checkpoint", checkpoint, CHECKPOINTS)
        return [pick("metric", metric, result[key]) for result in results]

    def difference(
        self, arm: str, metric: str = "worst", checkpoint: str = "last", against: str | None = None
    ) -> Difference:
        """`arm` less `against` (by default the first arm), seed by seed."""
        other = against or next(iter(self.results))
        return paired_difference(*(self.values(name, metric, checkpoint) for name in (arm, other)))

    def __repr__(self) -> str:
        first, seeds = next(iter(self.results.items()))
        metrics, width = list(seeds[0]["accuracy"]), max(len(name) for name in self.results) + 4
        lines = [
            f"Accuracy in % on {seeds[0]['test']['size']:,} test images, mean ± standard deviation "
            f"over {len(seeds)} seed(s).\nThe gain is in the worst case, over {first}, with its "
            "95% interval."
        ]
        for checkpoint in CHECKPOINTS:
            header = "".join(f"{name:>13}" for name in metrics)
            lines.append(f"\n{checkpoint:<{width}}{header}   gain")
            for arm in self.results:
                cells = (mean_and_spread(self.values(arm, name, checkpoint)) for name in metrics)
                gain = "" if arm == first else f"   {self.difference(arm, 'worst', checkpoint)}"
                lines.append(f"  {arm:<{width - 2}}{''.join(f'{c:>13}' for c in cells)}{gain}")
        return "\n".join(lines)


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

    An arm maps `Config` settings, and `Run`'s ood, model, objective and unlabelled, to values:
    `{"baseline": {}, "OAT": {"ood": ood}, "smoothing": {"label_smoothing": 0.5}}`.
    With `out`, finished runs are skipped and an unfinished one resumes.
    """
    seed_list = list(range(seeds) if isinstance(seeds, int) else seeds)
    if not seed_list or len(set(seed_list)) < len(seed_list):
        raise UserError(f"seeds must be a count, or a list with no repeats, not {seeds!r}.")
    if (
        not isinstance(arms, Mapping)
        or not arms
        or not all(isinstance(a, Mapping) for a in arms.values())
    ):
        raise UserError('arms maps names to settings: {"baseline": {}, "OAT": {"ood": ood}}.')
    plans = {str(name): _plan(config, arm) for name, arm in arms.items()}
    if attacks is None:
        adversarial = any(settings.method != "standard" for settings, _ in plans.values())
        attacks = ["pgd20", "cw20"] if adversarial else []
    attacks = list(plan_attacks(attacks, config.eps))

    results: dict[str, list[dict[str, Any]]] = {name: [] for name in plans}
    for seed in seed_list:
        for name, (settings, keywords) in plans.items():
            announce(f"{name}, seed {seed}")
            if isinstance(model := keywords.get("model"), nn.Module):
                keywords = {**keywords, "model": copy.deepcopy(model)}  # each run starts afresh
            folder = None if out is None else Path(out) / folder_name([name], name) / f"seed{seed}"
            run = Run(settings.replace(seed=seed), target, out=folder, **keywords).train()
            # Every arm meets the same attack, whatever ε it was trained with.
            results[name].append(record(run, attacks, eps=config.eps, size=test_size))
    return Comparison(results)


def _plan(config: Config, arm: Mapping[str, Any]) -> tuple[Config, dict[str, Any]]:
    keywords = {key: value for key, value in arm.items() if key in RUN_KEYWORDS}
    if isinstance(keywords.get("model"), str):  # one of the kit's, by name
        del keywords["model"]
    settings = config.replace(**{key: value for key, value in arm.items() if key not in keywords})
    if settings.steps is None:
        raise UserError("A comparison needs runs that end. Give the Config a number of steps.")
    return settings, keywords


def pick(kind: str, name: str, choices: Mapping[str, Any]) -> Any:
    if name not in choices:
        raise UserError(f"There is no {kind} {name!r}. Choose from {', '.join(choices)}.")
    return choices[name]
