"""The theory notebooks need no network and no torch."""

import subprocess
import sys
from pathlib import Path

import pytest

RUN = """
import json, sys, time
from pathlib import Path

def refuse(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo", "socket.sendto"), event

sys.addaudithook(refuse)
for path in sys.argv[1:]:
    start, namespace = time.monotonic(), {}
    for cell in json.loads(Path(path).read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    assert time.monotonic() - start < 60, path
    assert "torch" not in sys.modules, path
"""


@pytest.mark.slow
def test_the_notebooks_run_in_a_minute_with_no_network_and_no_torch():
    notebooks = sorted(Path(__file__).resolve().parents[2].glob("notebooks/0[123]_*.ipynb"))
    assert len(notebooks) == 3
    subprocess.run([sys.executable, "-X", "utf8", "-c", RUN, *notebooks], check=True)
