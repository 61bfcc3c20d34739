"""How stored/ was made: by release 0.1.0 (commit 65f7faa) itself.

    PYTHONPATH=CHECKOUT:tests python -m released.make

CHECKOUT holds that commit. Never run this on today's kit to make a test pass: the files stand for
what users have.
"""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import oatlab
from oatlab.cli import main
from released import inputs
from released.inputs import COURSE_SEED, STORED

RELEASE = Path(oatlab.__file__).parents[1]
SMALL = "--kit-url https://example.org/oatlab-0.1.0-py3-none-any.whl"


def store_weights():
    weights = {}
    for method in inputs.METHODS:
        for with_ood in (False, True):
            for kind, model in (("float32", None), ("float64", inputs.double_network())):
                run = inputs.seeded_run(method, with_ood, model).train(progress=False)
                weights[f"{method} {with_ood} {kind}"] = inputs.flat(run.model)
    np.savez("weights.npz", **weights)


def store_runs(scratch):
    run = inputs.unfinished_run("unfinished").train(until=2, progress=False)
    run.alpha = 2
    run.train(until=4, progress=False)
    expected = {"history": run.history, "validation": run.validation, "best_step": run.best_step}
    write(Path("unfinished.json"), json.dumps(expected))
    weights = {"now": inputs.flat(run.model), "best": inputs.flat(run.best_model())}
    twin = inputs.unfinished_run(shutil.copytree("unfinished", scratch / "unfinished"))
    np.savez("unfinished.npz", **weights, finished=inputs.flat(twin.train().model))
    inputs.comparison("comparison")
    command(inputs.TRAIN)
    command(inputs.REPRODUCE)
    next(Path("results").glob("*.png")).unlink()


def store_record(scratch):
    from oatlab.experiments import recipe
    from studies import __main__ as runner
    from studies import bench, ledger
    from studies.design import Arm, Study

    bench.folder, bench.commit, ledger.FOLDER = scratch, "65f7faa", STORED
    plan = recipe("controls", "quick", rows=["pgd", "oat"], width=2, steps=100)
    arms = [Arm(row.name, row.setup, "pgd" if row.setup.ood else None) for row in plan.rows]
    runner.STUDIES["record"] = lambda: Study("A pair on generated images", arms, range(2))
    while runner.do_next(["record"], "never", set()):
        pass
    del runner.STUDIES["record"]


def store_data(scratch):
    from oatlab.data.store import save
    from oatlab.experiments.sourcing import CLASSIFIER, source

    save(
        dataclasses.replace(inputs.target(), classes=("ant", "bée", "cat", "dog")), Path("prepared")
    )
    made = inputs.images(8)
    for number, (image, label) in enumerate(zip(made.images, made.labels, strict=True)):
        (folder := scratch / "photos" / f"class {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(folder / f"{number}.png")
    (folder / "broken.png").write_bytes(b"not a picture")
    shutil.rmtree(scratch / "cache")
    oatlab.load(scratch / "photos")
    shutil.copytree(next(scratch.glob("cache/sets-v1/*-*/")), "cache-entry")
    config = CLASSIFIER.replace(width=2, steps=20, batch_size=8)
    source(inputs.target(), inputs.ood(), 10, config=config, out="sourced")


def store_course():
    sys.path.insert(0, str(RELEASE / "tests"))
    import classroom
    from oatlab.course.results import PairResult, student_seed

    from oatlab.course import masters
    from oatlab.course.handout import handout

    command(f"handout assignment1 --solution --course-seed {COURSE_SEED} {SMALL} --out .")
    variants = {}
    for path in sorted(masters.FOLDER.glob("*.ipynb")):
        made = masters.student_copy(masters.find_master(path), COURSE_SEED)
        variants[path.stem] = re.search(r"variant (\w+)\\n", str(made))[1]
    write(Path("variants.json"), json.dumps(variants, indent=1))

    master = classroom.write_master(Path("grading"))
    with contextlib.chdir("grading"):
        work = {}
        for name, gain, changes in (("ada", 0.04, {}), ("bo", 0.01, {"shift": "return x - 1"})):
            accuracy = {
                row: {point: {"clean": 0.5, "pgd20": robust} for point in ("last", "best")}
                for row, robust in (("pgd", 0.25), ("oat", 0.25 + gain))
            }
            line = PairResult(name, student_seed(name), "class", accuracy).line()
            notebook = classroom.work(master, extra=[classroom.printing(line)], **changes)
            work[f"{name}.ipynb"] = handout(notebook, "tiny.ipynb", kit_url=SMALL.split()[1])
        classroom.hand_in(Path("submissions"), work)
        write(Path("roster.csv"), "id,name\nada,Student Á\nbo,Student B\ncy,Student C")
        command(inputs.GRADE)
        typed = 'why,ada,4.5,"Clear, but 1 ≠ 2."\nwhy,bo,3,\nshift,bo,5,Nearly.'
        write(Path("typed.csv"), f"question,student,mark,comment\n{typed}")
        command(f"{inputs.GRADE} --marks typed.csv")
        command(f"gradescope tiny.ipynb --course-seed {COURSE_SEED} --out autograder.zip")
        with zipfile.ZipFile("autograder.zip") as bundle:
            bundle.extract("otter_config.json")
        for made in ("typed.csv", "autograder.zip"):
            Path(made).unlink()


def command(text):
    assert main(text.split()) == 0


def write(path, text):
    path.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    (STORED / "grading").mkdir(parents=True)  # It fails while the files are there.
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(STORED):
        scratch = Path(name)
        os.environ.update(OATLAB_DATA=name, OATLAB_CACHE=f"{name}/cache", OATLAB_OFFLINE="1")
        inputs.write_stand_ins(scratch)
        store_weights()
        store_runs(scratch)
        store_record(scratch)
        store_data(scratch)
        store_course()
    for lock in STORED.rglob(".lock"):
        lock.unlink()
