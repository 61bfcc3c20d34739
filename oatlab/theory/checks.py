"""Range checks whose errors name the parameter."""

import numbers
from typing import Any

from oatlab.messages import UserError

# Far beyond where every quantity has reached its limit, and far below where a square overflows.
LARGEST = 1e12


def number(name: str, value: Any, low: float = -LARGEST, high: float = LARGEST) -> float:
    if not _within(value, low, high):
        raise UserError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, low: int, high: float = LARGEST) -> int:
    """Also takes a whole number written as a float, such as 1e6."""
    if not _within(value, low, high) or value != int(value):
        raise UserError(f"{name} must be a whole number from {low} to {high:g}, not {value!r}.")
    return int(value)


def store(model: object, **checked: float) -> None:
    """Put the checked values in a frozen model, so that a float32 or a uint8 goes no further."""
    for name, value in checked.items():
        object.__setattr__(model, name, value)


def _within(value: Any, low: float, high: float) -> bool:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return real and low <= value <= high  # NaN fails both comparisons, so it is refused too
