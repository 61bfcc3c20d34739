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


def by_baseline(record: Record, rows: Sequence[str]) -> list[float]:
    """The correlation of each seed's own alignments with the mean gains."""
    each = zip(*(record.values(row, "alignment", "extras") for row in rows), strict=True)
    measured = gains(record, rows)
    return [spearman(scores, measured).value for scores in each]


def trust() -> list[str]:
    """What the record says of a ranking by alignment, on the target that did not choose it."""
    record = recorded("scores")
    every, real = sources(record, REPORT_ON), sources(record, REPORT_ON, real=True)

    def correlated(rows: list[str], kind: str) -> str:
        each = by_baseline(record, rows)
        return (
            f"On {len(rows)} {kind}, one baseline's ranking had a Spearman correlation of "
            f"{min(each):.2f} to {max(each):.2f} with OAT-A's gains. The mean of {len(each)} "
            f"baselines had {agreement(record, 'alignment', rows)}, with its 95% interval."
        )

    spans = [np.ptp(record.values(row, "alignment", "extras")) for row in every]
    return [
        "Only the order means anything. A high score does not show that a set will help.",
        correlated(real, "real sources"),
        correlated(every, "sources, with noise and blank images"),
        f"Over those baselines, a set's scores typically spanned {np.median(spans):.2f}, and at "
        f"most {max(spans):.2f}. If two are close, try another --seed.",
        f"The best and the worst source were only {100 * np.ptp(gains(record, every)):.1f} points "
        "of robust accuracy apart.",
        "That was OAT-A with a small network, on Imagenette at 32 px, and with the sources that "
        "the score was chosen on. A score does not see a set's size, nor whether it holds the "
        "target's classes. Confirm your choice by training.",
    ]
