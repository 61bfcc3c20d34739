"""Flags that several commands share, and one for each field of `Config`."""

import argparse
import dataclasses
from collections.abc import Callable
from typing import Any

from oatlab.training.config import Config, kind_of

_SHOWN: dict[type, str] = {tuple: "A,B,...", str: "NAME"}


def number(text: str) -> float:
    """A decimal, or a fraction such as 8/255."""
    top, slash, bottom = text.partition("/")
    try:
        return float(top) / float(bottom) if slash else float(top)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number like 0.03 or 8/255") from None


def whole(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number") from None


def count(text: str) -> int:
    if whole(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def pixels(text: str) -> int:
    if count(text) > 1024:  # At 2048, a hundred images take 1.3 GB.
        raise argparse.ArgumentTypeError(f"is a number of pixels up to 1024, not {text}")
    return int(text)


def numbers(text: str) -> tuple[float, ...]:
    return tuple(number(part) for part in names(text))


def names(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def add_config_flags(parser: argparse.ArgumentParser, title: str, defaults: bool = True) -> None:
    group = parser.add_argument_group(title)
    readers: dict[type, Callable] = {int: whole, float: number, tuple: numbers, str: str}
    for field in dataclasses.fields(Config):
        kind, optional = kind_of(field)
        about = field.metadata["about"].replace("%", "%%")
        if defaults and field.default is not None:
            shown = f"{field.default:.4g}" if kind is float else field.default
            about += f" (default: {shown})"
        options: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if kind is not bool:
            metavar = "|".join(field.metadata["choices"]) or _SHOWN.get(kind, "N")
            reader = _or_none(readers[kind]) if optional else readers[kind]
            options = {"type": reader, "metavar": metavar}
        flag = "--" + field.name.replace("_", "-")
        group.add_argument(flag, default=argparse.SUPPRESS, help=about, **options)


def config_flags(args: argparse.Namespace) -> dict[str, Any]:
    """The `Config` settings that the command line gave."""
    return {f.name: getattr(args, f.name) for f in dataclasses.fields(Config) if f.name in args}


def _or_none(reader: Callable[[str], Any]) -> Callable[[str], Any]:
    words = {"none": None, "all": None, "auto": "auto"}
    return lambda text: words[text.lower()] if text.lower() in words else reader(text)
