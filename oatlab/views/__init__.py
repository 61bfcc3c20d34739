"""Figures and widgets. Names load on first use, so that the theory notebooks import no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oatlab.views.panel import live
    from oatlab.views.sliders import Choice, Slider, explore
    from oatlab.views.style import figure

__all__ = ["Choice", "Slider", "explore", "figure", "live"]

_HOMES = {
    "Choice": "sliders",
    "Slider": "sliders",
    "explore": "sliders",
    "figure": "style",
    "live": "panel",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"oatlab.views.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'oatlab.views' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_HOMES)
