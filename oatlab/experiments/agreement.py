"""How well a score of OOD sets agreed with the gains that were then recorded."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from oatlab.data.generated import GENERATORS
from oatlab.experiments.records import Record, recorded

CHOOSE_ON, REPORT_ON = "cifar10", "imagenette"


class Correlation(NamedTuple):
    """Spearman's, with a 95% interval over the sources (Fisher's z; Bonett and Wright, 2000)."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


def spearman(scores: Sequence[float], gains: Sequence[float]) -> Correlation:
    value = float(stats.spearmanr(scores, gains).statistic)
    # A perfect order has no finite z. It gets the interval of an order with half a swap in it.
    most = 1 - 6 / (len(scores) ** 3 - len(scores))
    z = math.atanh(max(-most, min(most, value)))
    half = float(stats.norm.ppf(0.975)) * math.sqrt((1 + value**2 / 2) / (len(scores) - 3))
    return Correlation(value, min(value, math.tanh(z - half)), max(value, math.tanh(z + half)))


def sources(record: Record, target: str, real: bool = False) -> list[str]:
    """A target's OAT rows; if `real`, without noise and blank images."""
    left_out = (None, *GENERATORS) if real else (None,)
    rows = record.rows.items()
    return [name for name, row in rows if row["target"] == target and row["ood"] not in left_out]


def gains(record: Record, rows: Sequence[str]) -> list[float]:
    return [record.difference(row).mean for row in rows]


def agreement(record: Record, score: str, rows: Sequence[str]) -> Correlation:
    """Between the mean score and the mean gain, over the seeds."""
    return spearman([record.mean(row, score, "extras") for row in rows], gains(record, rows))


def trust() -> list[str]:
    """What the record says of a ranking by alignment, on the target that did not choose it."""
    record, lines = recorded("scores"), []
    for real, kind in ((True, "real sources"), (False, "sources, with noise and blank images")):
        rows = sources(record, REPORT_ON, real)
        by_seed = np.array([record.values(row, "alignment", "extras") for row in rows]).T
        each = [spearman(list(scores), gains(record, rows)).value for scores in by_seed]
        lines.append(
            f"On {len(rows)} {kind}, one baseline's ranking had a Spearman correlation of "
            f"{min(each):.2f} to {max(each):.2f} with OAT-A's gains. The mean of {len(each)} "
            f"baselines had {agreement(record, 'alignment', rows)}, with its 95% interval."
        )
    moves = np.ptp(by_seed, axis=0)
    spread = 100 * np.ptp(gains(record, rows))
    return [
        *lines,
        f"From one baseline to another, a set's score typically moved by {np.median(moves):.2f}, "
        f"and at most by {moves.max():.2f}. If two are close, try another --seed.",
        f"The best and the worst source were only {spread:.1f} points of robust accuracy apart.",
        "That was OAT-A with a small network, on Imagenette at 32 px. A score does not see a set's "
        "size, nor whether it holds the target's classes. Confirm your choice by training.",
    ]
