"""Declaring a `Config` field once, for its default, its range, its flag and its help."""

import dataclasses
import math
import numbers
import typing
from collections.abc import Iterable
from typing import Any

from oatlab.messages import UserError

_NOUNS = {
    int: "a whole number",
    float: "a finite number",
    tuple: "a sequence of numbers",
    bool: "True or False",
    str: "text",
}


def setting(
    default: Any, about: str, *choices: str, least: float = -math.inf, most: float = math.inf
) -> Any:
    metadata = {"about": about, "choices": choices, "least": least, "most": most}
    return dataclasses.field(default=default, metadata=metadata)


def kind_of(field: dataclasses.Field) -> tuple[type, bool]:
    """The field's plain type, and whether it may be None."""
    optional = type(None) in typing.get_args(field.type)
    declared: Any = typing.get_args(field.type)[0] if optional else field.type
    return typing.get_origin(declared) or declared, optional


def checked(field: dataclasses.Field, value: Any) -> Any:
    """`value` as the field's plain Python type, or an error that says what the field takes."""
    kind, optional = kind_of(field)
    if value is None and optional:
        return None
    choices, least, most = (field.metadata[key] for key in ("choices", "least", "most"))

    def fits(number: Any) -> bool:
        real = isinstance(number, numbers.Real) and not isinstance(number, bool)
        return real and math.isfinite(number) and least <= number <= most

    if kind is tuple and isinstance(value, Iterable) and all(map(fits, value)):
        return tuple(map(float, value))
    if (kind is float and fits(value)) or (kind is int and fits(value) and value == int(value)):
        return kind(value)
    if kind in (str, bool) and isinstance(value, kind) and (not choices or value in choices):
        return value

    wanted = f"one of {', '.join(choices)}" if choices else _NOUNS[kind]
    if math.isfinite(least):
        wanted += f" from {least} to {most}" if math.isfinite(most) else f", {least} or more"
    hint = " Pass a network of your own as Run(..., model=)." if field.name == "model" else ""
    raise UserError(f"{field.name} must be {wanted}, not {value!r}.{hint}")
