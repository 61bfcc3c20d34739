"""The time and memory that each notebook takes at class scale, with no browser.

OMP_NUM_THREADS=1 python benchmarks/notebooks.py [04 06 ...]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"


def measure(path):
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(nbformat.read(path, as_version=4), timeout=3600).execute(cwd=folder)
    kernel = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, gigabytes = kernel.ru_utime + kernel.ru_stime, kernel.ru_maxrss / 2**20
    wall = time.monotonic() - started
    print(f"{path.stem} wall {wall:.0f} cpu {seconds:.0f} maxrss {gigabytes:.2f} GB")


if __name__ == "__main__":
    paths = [
        p
        for p in sorted(NOTEBOOKS.glob("*.ipynb"))
        if p.name.startswith(tuple(sys.argv[1:] or [""]))
    ]
    if len(paths) == 1:
        measure(paths[0])
    else:  # A process each, since the system keeps only one peak for all of a process's children.
        for path in paths:
            subprocess.run([sys.executable, __file__, path.name], check=True)
