"""One row of the paper at its own size: Table 3, ImgNet10 at 160 px, with 100 training images."""

import functools
import json
from dataclasses import replace

from oatlab import Run, evaluate
from oatlab.experiments import recipe
from oatlab.experiments.runner import Arm, start
from oatlab.files import write_text
from studies import design
from studies.design import Study

GROUP = "imagenette160/n100"
READING_EVERY = 50  # steps


def train_and_read_the_test_set(run: Run) -> None:
    """The paper's rule keeps the best reading on the test set. It changes no step of the run."""
    assert run.folder and run.target.test
    file = run.folder / "readings.json"
    readings = json.loads(file.read_text()) if file.exists() else {}
    for step in range(READING_EVERY, (run.config.steps or 0) + 1, READING_EVERY):
        if str(step) not in readings:
            run.train(until=step, progress=False)
            readings[str(step)] = evaluate(run.model, run.target.test, []).accuracy["clean"]
            write_text(file, json.dumps(readings))


def best_reading(arm: Arm, seed: int) -> dict[str, float]:
    folder = start(design.on_this_hardware(arm), seed, design.folder).folder
    assert folder
    return {"clean": max(json.loads((folder / "readings.json").read_text()).values())}


@functools.cache
def row() -> Study:
    names = [f"{GROUP}/standard", f"{GROUP}/oat-imgnet990"]
    plan = recipe("table3", "paper", rows=names, validate_every=READING_EVERY)
    arms = [
        replace(arm, train=train_and_read_the_test_set, against=names[0] if arm.setup.ood else None)
        for arm in plan.rows
    ]
    return Study(
        "Table 3, ImgNet10 at 160 px, N = 100", arms, range(3), plan.notes, extras=best_reading
    )


STUDIES = {"full-size": row}
