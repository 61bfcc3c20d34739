"""The outcome of an evaluation, image by image."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """`correct[name][i]` says whether image i stayed correct under that attack, or "worst": all."""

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
    """Wilson's 95% score interval, which holds at 0% and 100% too."""
    from scipy import stats  # here, because it takes half a second to import

    low, high = stats.binomtest(round(fraction * size), size).proportion_ci(method="wilson")
    return float(low), float(high)
