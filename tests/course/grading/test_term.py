"""Random terms, beside a plain model of what each student should have."""

import os
import random
import time

import pytest
from classroom import SCALE, enter, gradebook, hand_in, table, unsolved, work

from oatlab.course.grading import pages, reports, sheets
from oatlab.course.grading.store import Edit, Store
from oatlab.course.grading.work import load_class

LOGINS = ["ann", "bob", "cat", "dan"]


class Killed(BaseException):
    pass


class Term:
    def __init__(self, rng, grade, master, folder, monkeypatch, with_code):
        self.rng, self.grade, self.master, self.monkeypatch = rng, grade, master, monkeypatch
        self.folder, self.out, self.with_code = folder, folder / "out", with_code
        self.code, self.marks = {}, {}  # the model
        self.ids = {login: login for login in LOGINS}
        self.count = 0
        hand_in(folder / "in", {f"{login}.ipynb": self.notebook(login) for login in LOGINS[:2]})
        grade()

    def notebook(self, login):
        self.count += 1
        is_right = self.rng.random() < 0.5
        self.code[login] = (30 if is_right else 20) if self.with_code else 0
        make = work if self.with_code else unsolved
        return make(self.master, scale=SCALE if is_right else None, why=f"Reason {self.count}")

    def new_mark(self):
        login = self.rng.choice(sorted(self.code))
        self.marks[login] = self.rng.randrange(11) / 2
        time.sleep(0.02)  # A file's time is coarser than the clock.
        return login, str(self.marks[login])

    def regrade(self):
        return self.rng.choice([[], ["--rerun"]]), "in"

    def late(self):
        login = self.rng.choice(LOGINS)
        hand_in(self.folder / "late", {f"{login}.ipynb": self.notebook(login)})
        return [], f"late/{login}.ipynb"

    def mark_on_a_page(self):
        login, mark = self.new_mark()
        store, scheme = reports.open_grades(self.out)
        (own,) = [w for w in load_class(store, scheme) if w.student.id == self.ids[login]]
        fields = {"mark": mark, "answer": own.fingerprint("why")}
        now = time.time()
        store.add_edits(
            [Edit(own.targets[0], "why", *each, now, "page") for each in fields.items()]
        )
        return [], "in"

    def mark_in_the_sheet(self):
        login, mark = self.new_mark()
        enter(self.out, self.ids[login], mark=mark.replace(".", ","))
        return self.roster() if self.rng.random() < 0.3 else ([], "in")

    def merge(self):
        login, mark = self.new_mark()
        files = [self.folder / f"marks{self.rng.random()}.csv" for _ in range(2)]
        for path, value in zip(files, (mark, "0.25"), strict=True):
            path.write_text(f"question,student,mark\nwhy,{self.ids[login]},{value}\n")
        os.utime(files[1], (time.time() - 3600,) * 2)
        self.rng.shuffle(files)
        return ["--marks", *files], "in"

    def roster(self):
        """The same four ids, dealt anew, so that a mark kept by id would move."""
        self.ids = dict(zip(LOGINS, self.rng.sample(["11", "12", "13", "14"], 4), strict=True))
        rows = "".join(f"{id_},{login}@example.edu\n" for login, id_ in self.ids.items())
        (self.folder / "r.csv").write_text(f"id,email\n{rows}")
        return ["--roster", self.folder / "r.csv"], "in"

    def kill(self, flags, source):
        """Run the command, and end it before some write to the store or to a file."""
        left = [self.rng.randrange(12)]

        def fatal(write):
            def call(*arguments):
                left[0] -= 1
                if left[0] < 0:
                    raise Killed
                return write(*arguments)

            return call

        with self.monkeypatch.context() as patch:
            for owner, name in (Store, "_write"), (sheets, "write_text"), (pages, "write_text"):
                patch.setattr(owner, name, fatal(getattr(owner, name)))
            with pytest.raises(Killed):
                self.grade(*flags, source=source)
                raise Killed

    def step(self):
        marking = [self.mark_on_a_page, self.mark_in_the_sheet, self.merge]
        flags, source = self.rng.choice([self.regrade, self.late, self.roster, *marking])()
        if self.rng.random() < 0.4:
            self.kill(flags, source)
        self.grade(*flags, source=source)
        rows = [row for row in gradebook(self.out).values() if row["status"] == "graded"]
        found = {r["student"]: (float(r["code"]), r["why"] and float(r["why"])) for r in rows}
        due = {self.ids[name]: (self.code[name], self.marks.get(name, "")) for name in self.code}
        assert found == due
        assert len(table(self.out / "marks.csv")) == len(due)


@pytest.mark.parametrize(
    "seed, with_code",
    [
        *((seed, False) for seed in range(3)),
        *(pytest.param(seed, seed < 5, marks=pytest.mark.slow) for seed in range(3, 15)),
    ],
)
def test_no_mark_is_lost_or_moves(grade, tiny_master, tmp_path, monkeypatch, seed, with_code):
    term = Term(random.Random(seed), grade, tiny_master, tmp_path, monkeypatch, with_code)
    for _ in range(15):
        term.step()
