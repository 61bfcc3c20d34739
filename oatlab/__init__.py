"""oatlab: a teaching kit for out-of-distribution data augmented training (Lee et al., ICLR 2021).

Names load on first use, so that `import oatlab.theory` does not pay for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oatlab.data import Dataset, ImageSet, load
    from oatlab.evaluation import evaluate
    from oatlab.experiments import compare, recorded, recorded_model
    from oatlab.messages import UserError
    from oatlab.training import Config, Run
    from oatlab.views import live

__version__ = "0.1.0"
__all__ = [
    "Config",
    "Dataset",
    "ImageSet",
    "Run",
    "UserError",
    "compare",
    "evaluate",
    "live",
    "load",
    "recorded",
    "recorded_model",
]

_HOMES = {
    "Config": "training",
    "Dataset": "data",
    "ImageSet": "data",
    "Run": "training",
    "UserError": "messages",
    "compare": "experiments",
    "evaluate": "evaluation",
    "live": "views",
    "load": "data",
    "recorded": "experiments",
    "recorded_model": "experiments",
}
_MODULES = (
    "attacks",
    "data",
    "evaluation",
    "experiments",
    "models",
    "objectives",
    "theory",
    "tuning",
    "views",
)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"oatlab.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"oatlab.{name}")
    raise AttributeError(f"module 'oatlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
