"""Range checks whose errors name the parameter."""

import numbers

from oatlab.messages import UserError

# Far beyond where every quantity has reached its limit, and far below where a square overflows.
LARGEST = 1e12


def number(name: str, value: object, low: float = -LARGEST, high: float = LARGEST) -> None:
    # NaN fails both comparisons, so it is refused too.
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not (low <= float(value) <= high)
    ):
        raise UserError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")


def whole(name: str, value: object, low: int, high: float = LARGEST) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not (low <= int(value) <= high)
    ):
        raise UserError(f"{name} must be a whole number from {low} to {high:g}, not {value!r}.")
