"""How long `oatlab grade` takes for a class of 80, faulty submissions included.

    python benchmarks/grading.py [assignment1 ...] [--keep DIR]

Each class is a zip, named as Canvas names them, of real handouts filled in with the solution and
then spoilt. Every code mark is compared with what that submission should earn. The answers'
figures and the pooled accuracies are made up: only their size matters here. Not for Windows.
"""

import argparse
import copy
import csv
import itertools
import json
import os
import platform
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from base64 import b64encode
from pathlib import Path

import numpy as np
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_output

from oatlab.course import masters, pairs
from oatlab.course.definitions import needed
from oatlab.course.handout import handout
from oatlab.course.marking import Submission
from oatlab.views import style

SEED = "benchmark"
KINDS = {
    **{"right": 40, "wrong": 12, "endless loop": 4, "asleep": 1, "crash": 3, "memory": 2},
    **{"syntax error": 3, "shuffled": 4, "leftover cells": 4, "untouched": 3},
    **{"cut short": 2, "not a notebook": 2},
}
BODIES = {
    "wrong": "return -123.0",
    "endless loop": "while True: pass",
    "asleep": "import time; time.sleep(10**6)",
    "crash": "import ctypes; ctypes.string_at(0)",
    "memory": "return [b'x' * 10**7 + bytes(n) for n in range(1000)]",
    "syntax error": "return (",
}
LEFTOVERS = [
    "%pip install --upgrade torch",
    "from google.colab import drive\ndrive.mount('/content/drive')",
    "import oatlab\noatlab.Run(oatlab.Config(steps=10**6), oatlab.load('cifar10')).train()",
]


def solved_handout(master: masters.Master) -> NotebookNode:
    """The solution as a student hands it in, with a figure below each written answer."""
    figure, axes = style.figure(1, 2)
    for one in axes:
        one.plot(np.random.default_rng(0).normal(size=(200, 3)).cumsum(0))
    drawn = new_output("display_data", {"image/png": b64encode(style.png(figure)).decode()})
    notebook = handout(masters.solution_copy(master, SEED), "work.ipynb")
    for place, cell in reversed(list(enumerate(notebook.cells))):
        if cell.source.startswith("**Your answer ("):
            cell.source = cell.source.partition("**Rubric**")[0].replace(" the ", " this ", 1)
            notebook.cells.insert(place + 1, new_code_cell("figure", outputs=[drawn]))
    return notebook


def made_up_result(student: str, rng: random.Random) -> NotebookNode:
    accuracy = {
        arm: {
            point: {name: round(rng.gauss(0.3, 0.01), 3) for name in pairs.METRICS}
            for point in pairs.CHECKPOINTS
        }
        for arm in pairs.ARMS
    }
    line = pairs.PairResult(student, pairs.student_seed(student), "class", accuracy).line()
    return new_code_cell("print(result.line())", outputs=[new_output("stream", text=line + "\n")])


def spoil(notebook: NotebookNode, kind: str, victim: str, rng: random.Random) -> bytes:
    if kind in BODIES:
        cell = next(c for c in notebook.cells if re.search(rf"^def {victim}\(", c.source, re.M))
        cell.source += f"\n\ndef {victim}(*arguments, **keywords):\n    {BODIES[kind]}"
    if kind == "shuffled":
        rng.shuffle(notebook.cells)
    if kind == "leftover cells":
        notebook.cells[3:3] = map(new_code_cell, LEFTOVERS)
    data = json.dumps(notebook, indent=1).encode()
    if kind == "cut short":  # in its last cell
        return data[: data.rindex(b'"cell_type"')]
    return b"%PDF-1.7" if kind == "not a notebook" else data


def write_class(master: masters.Master, path: Path) -> dict[str, dict[str, float]]:
    """Write the zip. Returns the points due to each student, where a fault cannot have spread."""
    solved, rng = solved_handout(master), random.Random(0)
    untouched = handout(masters.student_copy(master, SEED), "work.ipynb")
    points = {part.id: part.points for part in master.parts if part.kind == "code"}
    code = Submission(solved).statements()
    uses = {name: set().union(*(each.binds for each in needed([name], code))) for name in points}
    is_pooled = any("oatlab.course.pairs" in cell.source for cell in solved.cells)
    victims, due = itertools.cycle(points), {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, kind in enumerate((k for k, n in KINDS.items() for _ in range(n)), 1):
            student, victim = f"student{number:02}", next(victims)
            notebook = copy.deepcopy(untouched if kind == "untouched" else solved)
            if is_pooled and kind != "untouched":
                notebook.cells.append(made_up_result(student, rng))
            name = f"{student}_{1000 + number}_{5000 + number}_{master.name}.ipynb"
            archive.writestr(name, spoil(notebook, kind, victim, rng))
            owed = dict.fromkeys(points, 0.0) if kind in ("untouched", "not a notebook") else points
            if kind in BODIES:
                owed = {name: owed[name] for name in owed if victim not in uses[name]} | {victim: 0}
            due[str(1000 + number)] = owed
    return due


def timed_grade(name: str, folder: Path) -> tuple[float, float]:
    """Seconds on the clock, and of CPU in the command and all its processes."""
    command = [sys.executable, "-m", "oatlab", "grade", name, str(folder / "submissions.zip")]
    command += ["--out", str(folder / "grades"), "--course-seed", SEED, "--jobs", "2"]
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def measure(name: str, folder: Path) -> bool:
    folder.mkdir(parents=True)
    due = write_class(masters.find_master(name), folder / "submissions.zip")
    wall, cpu = timed_grade(name, folder)
    load = os.getloadavg()[0]
    again = timed_grade(name, folder)
    with (folder / "grades" / "gradebook.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["student"]: row for row in csv.DictReader(file)}
    right = sum(all(float(rows[s][part]) == due[s][part] for part in due[s]) for s in due)
    times = "".join(f"{seconds:>11.0f}" for seconds in (wall, cpu, *again))
    print(f"{name:<12}{times}{load:>7.1f}{f'{right} of {len(due)}':>17}", flush=True)
    return right == len(due)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[f"assignment{n}" for n in range(1, 6)])
    parser.add_argument("--keep", type=Path, help="a new folder for the submissions and grades")
    args = parser.parse_args()
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{count} {kind}" for kind, count in KINDS.items()))
    print("Seconds, with two jobs. A load above 2 means that other work shared the cores.")
    headings = "".join(f"{each:>11}" for each in ("wall", "CPU", "again wall", "again CPU"))
    print(f"{'':<12}{headings}{'load':>7}{'marked as due':>17}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = [measure(name, (args.keep or Path(scratch)) / name) for name in args.names]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
