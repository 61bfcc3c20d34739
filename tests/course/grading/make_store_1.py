"""Writes store-1.zip, a grading folder whose grades.db has version 1, on the public course seed.

Run it in an empty folder, with commit c7ff62f and its tests/ on PYTHONPATH.
"""

import shutil
import time
from pathlib import Path

from classroom import SCALE, enter, hand_in, work, write_master

from oatlab.cli import main
from oatlab.course.grading import reports
from oatlab.course.grading.store import Edit
from oatlab.course.grading.work import load_class

WRONG = "return -FACTOR * x"
master, out = write_master(Path()), Path("out")


def grade(folder, **answers):
    files = {
        f"{name.replace('_', '-')}.ipynb": work(master, scale, why=why, seed=0)
        for name, (scale, why) in answers.items()
    }
    assert main(["grade", "tiny.ipynb", str(hand_in(Path(folder), files)), "--out", "out"]) == 0


def mark(student, part, **fields):
    """As the marking page did."""
    store, scheme = reports.open_grades(out)
    (own,) = [each for each in load_class(store, scheme) if each.student.id == student]
    fields["answer"] = own.fingerprint(part)
    store.add_edits([Edit(own.targets[0], part, *f, time.time(), "page") for f in fields.items()])


wrong, right = (WRONG, "First."), (SCALE, "First.")
grade("first", unchanged=wrong, confirmed_on_page=wrong, corrected=wrong)
grade("first", confirmed_in_sheet=right, unconfirmed=right)
for path in Path("first").iterdir():
    mark(path.stem, "why", mark="2", comment="Too short.")
for student in ("unchanged", "confirmed-on-page", "corrected"):
    mark(student, "scale", mark="7")
grade("first")
grade("second", confirmed_on_page=("return x", "Second."), corrected=right)
grade("second", confirmed_in_sheet=(SCALE, "Second."), unconfirmed=(SCALE, "Second."))
mark("confirmed-on-page", "why", mark="2")
mark("confirmed-on-page", "scale", mark="7")
enter(out, "confirmed-in-sheet", answer="")
grade("second")
database = reports.open_grades(out)[0].database
with database:  # It names a sheet by its full path.
    database.execute("UPDATE edits SET source = replace(source, ?, '')", [str(Path.cwd())])
database.execute("VACUUM")
shutil.rmtree("first")
shutil.make_archive("../store-1", "zip")
