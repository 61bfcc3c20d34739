"""Where data is looked for, downloaded to and cached."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """OATLAB_CACHE, or else the user's cache. Loading data writes here and nowhere else."""
    return _from_environment("OATLAB_CACHE") or platformdirs.user_cache_path("oatlab", False)


def data_folder() -> Path:
    """OATLAB_DATA, which may be read-only, or else the folder that downloads go to."""
    return _from_environment("OATLAB_DATA") or download_folder()


def download_folder() -> Path:
    return cache_folder() / "data"


def output_folder() -> Path:
    """Where a set that the user builds is put by default, so that its name then finds it."""
    return data_folder() if os.access(data_folder(), os.W_OK) else download_folder()


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
