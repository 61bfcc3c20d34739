import os
from pathlib import Path

import pytest

# No test, nor any process that one starts, may reach for a real download.
os.environ["OATLAB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def real_data():
    """The data folder, for tests that need real images."""
    folder = Path(os.environ.get("OATLAB_DATA", "unset"))
    if not any(folder.glob("cifar10.*")):
        pytest.skip("needs real data: point OATLAB_DATA at a folder that holds cifar10")
    return folder.resolve()
