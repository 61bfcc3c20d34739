"""The outcome of an evaluation, image by image."""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """`correct[name][i]` says whether image i withstood that attack; "worst" is all of them."""

    correct: dict[str, Tensor]
    warnings: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.correct["clean"])

    @property
    def accuracy(self) -> dict[str, float]:
        return {name: int(flags.sum()) / self.size for name, flags in self.correct.items()}

    @property
    def interval(self) -> dict[str, tuple[float, float]]:
        """95% intervals for the choice of images. They do not cover the training seed."""
        return {name: wilson(value, self.size) for name, value in self.accuracy.items()}

    def __repr__(self) -> str:
        return table(self.accuracy, self.size)


def table(accuracy: dict[str, float], size: int) -> str:
    lines = [f"Accuracy on {size:,} images (95% interval):"]
    for name, value in accuracy.items():
        if name == "worst" and accuracy == {"clean": value, "worst": value}:
            break  # nothing was attacked, or nothing broken
        low, high = wilson(value, size)
        lines.append(f"  {name:<10}{value:7.1%}  ({low:.1%} to {high:.1%})")
    return "\n".join(lines)


def wilson(fraction: float, size: int) -> tuple[float, float]:
    """Wilson's score interval, which stays honest at 0% and 100%."""
    z = 1.959964
    middle = fraction + z * z / (2 * size)
    half = z * math.sqrt(fraction * (1 - fraction) / size + (z / (2 * size)) ** 2)
    shrink = 1 + z * z / size
    return max(0.0, (middle - half) / shrink), min(1.0, (middle + half) / shrink)
