"""The fixture `lab`: JupyterLab in Chromium, once on each stack.

"newest" is the environment that runs pytest. "colab" has Colab's kernel-side versions; it is made
by `python .ci/colab_stack.py`, in `.venv-colab` or the folder named by OATLAB_COLAB_ENV.
"""

import os
from pathlib import Path

import pytest

from browser.jupyter_driver import CHROMIUM_FLAGS, ROOT, Lab, find_chromium


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def colab_prefix():
    prefix = Path(os.environ.get("OATLAB_COLAB_ENV", ROOT / ".venv-colab")).resolve()
    if not prefix.is_dir():
        missing("no Colab stack: run `python .ci/colab_stack.py` with .venv's Python")
    return prefix


@pytest.fixture
def colab_python():
    if os.name == "nt":
        pytest.skip("a stand-in for Colab needs links and a POSIX shell")
    return colab_prefix() / "bin/python"


@pytest.fixture(scope="package")
def chromium():
    from playwright.sync_api import sync_playwright

    if (path := find_chromium()) is None:
        missing("no Chromium: put it on PATH, or name it in OATLAB_CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="package", params=["newest", "colab"])
def stack(request):
    return request.param


@pytest.fixture(scope="package")
def lab_server(stack, chromium, tmp_path_factory):
    prefix = colab_prefix() if stack == "colab" else None
    server = Lab(chromium, tmp_path_factory.mktemp(stack), prefix)
    yield server
    server.stop()


@pytest.fixture
def lab(lab_server):
    yield lab_server
    lab_server.close_notebooks()
