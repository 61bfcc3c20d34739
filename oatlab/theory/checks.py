"""The feature models' parameters, with range checks whose errors name them."""

import dataclasses
import numbers
from typing import Any, TypeVar

from oatlab.messages import UserError

# Far beyond where every quantity has reached its limit, and far below where a square overflows.
LARGEST = 1e12
Model = TypeVar("Model", bound="FeatureModel")


def parameter(default: float, about: str, low: float = -LARGEST, high: float = LARGEST) -> Any:
    return dataclasses.field(default=default, metadata={"about": about, "range": (low, high)})


@dataclasses.dataclass(frozen=True)
class FeatureModel:
    def __post_init__(self) -> None:
        """Keep plain Python numbers, so that a float32 or a uint8 goes no further."""
        for field in dataclasses.fields(self):
            check = integer if field.type == "int" else number
            name, value = f"{field.name} ({field.metadata['about']})", getattr(self, field.name)
            object.__setattr__(self, field.name, check(name, value, *field.metadata["range"]))

    def replace(self: Model, **changes: Any) -> Model:
        return dataclasses.replace(self, **changes)


def number(name: str, value: Any, low: float = -LARGEST, high: float = LARGEST) -> float:
    if not _within(value, low, high):
        raise UserError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def integer(name: str, value: Any, low: int, high: float = LARGEST) -> int:
    """Also takes an integer written as a float, such as 1e6."""
    if not _within(value, low, high) or value != int(value):
        raise UserError(f"{name} must be a whole number from {low} to {high:g}, not {value!r}.")
    return int(value)


def _within(value: Any, low: float, high: float) -> bool:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return real and low <= value <= high  # NaN fails both comparisons, so it is refused too
