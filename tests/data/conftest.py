import runpy
import warnings
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Every test starts with an empty cache of its own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("OATLAB_CACHE", str(folder))
    return folder


@pytest.fixture
def data(tmp_path, monkeypatch):
    """An empty data folder."""
    folder = tmp_path / "data"
    folder.mkdir()
    monkeypatch.setenv("OATLAB_DATA", str(folder))
    return folder


@pytest.fixture
def run_script(monkeypatch):
    """Runs one of data_scripts/ in this process, which spares it the import of torch."""
    folder = Path(__file__).parents[2] / "data_scripts"
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # The scripts set it.

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(folder / name), run_name="__main__")

    return run
