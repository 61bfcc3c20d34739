"""Images and where they come from: the catalogue, a user's own files, and the cache."""

from importlib import import_module
from types import ModuleType

from oatlab.data.bias import biased, cue_groups
from oatlab.data.catalogue import availability
from oatlab.data.fitting import fit
from oatlab.data.folders import cache_folder, data_folder
from oatlab.data.loading import load
from oatlab.data.roles import as_ood, as_target
from oatlab.data.sets import Dataset, ImageSet

__all__ = [
    "Dataset",
    "ImageSet",
    "as_ood",
    "as_target",
    "availability",
    "biased",
    "cache_folder",
    "cue_groups",
    "data_folder",
    "fit",
    "load",
]


def __getattr__(name: str) -> ModuleType:
    if name == "planted":
        return import_module("oatlab.data.planted")
    raise AttributeError(f"module 'oatlab.data' has no attribute {name!r}")
