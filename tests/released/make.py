"""How names.txt, commands.txt and stored/ were made: by release 0.1.0 (commit 65f7faa) itself.

    PYTHONPATH=CHECKOUT:tests python -m released.make

CHECKOUT holds that commit. Never run this on today's kit to make a test pass: the files stand for
what users have.
"""

import ast
import contextlib
import dataclasses
import inspect
import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image

import oatlab
from oatlab.cli import main
from released import examples, inputs, listing
from released.inputs import COURSE_SEED, HERE, STORED

RELEASE = Path(oatlab.__file__).parents[1]
# What the docs name in prose, and what handouts, autograders and the `oatlab` script call.
MORE_NAMES = {
    "oatlab": ["UserError", "__version__"],
    "oatlab.cli": ["main"],
    "oatlab.course.checks": ["Checks"],
    "oatlab.course.colab": ["set_up_session"],
    "oatlab.course.grading.otter_plugin": ["Marking"],
    "oatlab.tuning": ["plain"],
}
# With this flag a handout names an address instead of holding the kit, and so is small.
SMALL = "--kit-url https://example.org/oatlab-0.1.0-py3-none-any.whl"


def released_names():
    names = {module: set(more) for module, more in MORE_NAMES.items()}
    api = (RELEASE / "docs/api.md").read_text(encoding="utf-8")
    for module in re.findall(r"`(oatlab(?:\.[a-z.]+)?)`", api):
        names.setdefault(module, set()).update(import_module(module).__all__)
    for source in sources():
        for module, name in listing.names_used(source):
            names.setdefault(module, set()).add(name)
    return names


def sources():
    for path in RELEASE.glob("notebooks/**/*.ipynb"):
        yield listing.code_of(path)
    for path in [RELEASE / "README.md", *RELEASE.glob("docs/*.md")]:
        yield from re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.S)


def entry(name, thing):
    """A function or class with its arguments, and anything else by its name alone."""
    is_error = inspect.isclass(thing) and issubclass(thing, Exception)
    if is_error or not (inspect.isroutine(thing) or inspect.isclass(thing)):
        return name
    signature, parameters = inspect.signature(thing), []
    for parameter in signature.parameters.values():
        default = parameter.default
        if default is not parameter.empty and not is_literal(default):
            default = ...
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return name + str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def is_literal(value):
    try:
        return ast.literal_eval(repr(value)) == value
    except (ValueError, SyntaxError):
        return False


def members(thing):
    """Public attributes, less those that a class from outside the kit gives it."""
    outside = [base for base in type(thing).__mro__ if not base.__module__.startswith("oatlab")]
    inherited = {name for base in outside for name in dir(base)}
    names = [name for name in dir(thing) if not name.startswith("_") and name not in inherited]
    special = ("__call__", "__len__", "__getitem__", "_repr_markdown_")
    return names + [name for name in special if hasattr(thing, name) and name not in inherited]


def write_names():
    lines = [
        "# What release 0.1.0 offered to programs: the names in each module, then the attributes",
        "# of each object of examples.py. `...` is a default that is not a plain value.",
    ]
    for module, names in sorted(released_names().items()):
        lines += ["", f"[{module}]"]
        lines += [entry(name, listing.imported(module, name)) for name in sorted(names)]
    for title in examples.EXAMPLES:
        thing = examples.example(title)
        lines += ["", f"[{title}]", *(entry(name, getattr(thing, name)) for name in members(thing))]
    write(HERE / "names.txt", "\n".join(lines))


def write_commands():
    scripts = sorted(path.name for path in RELEASE.glob("data_scripts/[a-z]*.py"))
    commands = ["oatlab", "python -m studies", *(f"python data_scripts/{it}" for it in scripts)]
    lines = ["# The commands of release 0.1.0, and what each of their arguments takes."]
    while commands:
        parser = listing.parser_of(command := commands.pop(0), RELEASE)
        commands[:0] = [f"{command} {word}" for word in listing.subparsers(parser)]
        lines += ["", f"[{command}]"]
        lines += [f"{name}: {'; '.join(it)}" for name, it in listing.arguments(parser).items()]
    write(HERE / "commands.txt", "\n".join(lines))


def write_choices():
    from oatlab.data.catalogue import CATALOGUE
    from oatlab.experiments import recipe, records
    from oatlab.experiments.recipes import RECIPES
    from studies.__main__ import STUDIES

    choices = {
        "studies": STUDIES,
        "data sets": CATALOGUE,
        "records": sorted(path.stem for path in records.FOLDER.glob("*.json")),
        "recipes": [f"{it}: {' '.join(row.name for row in recipe(it).rows)}" for it in RECIPES],
        "settings": [
            f"{field.name}: {' '.join(field.metadata['choices'])}"
            for field in dataclasses.fields(oatlab.Config)
            if field.metadata["choices"]
        ],
    }
    lines = ["# The words that release 0.1.0 took as arguments."]
    for title, words in choices.items():
        lines += ["", f"[{title}]", *words]
    write(HERE / "choices.txt", "\n".join(lines))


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
        write_names()
        write_commands()
        write_choices()
    for lock in STORED.rglob(".lock"):
        lock.unlink()
