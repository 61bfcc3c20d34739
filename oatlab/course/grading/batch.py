"""Grading a class: add the submissions to the store, mark their code, and write the reports."""

import contextlib
import dataclasses
import json
import os
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import psutil
from tqdm import tqdm

import oatlab
from oatlab.course.grading import marks, reports, upgrades
from oatlab.course.grading.isolation import Workers
from oatlab.course.grading.owners import find_owners, names_someone
from oatlab.course.grading.roster import Roster
from oatlab.course.grading.store import FILE, Store, StoredFile
from oatlab.course.grading.uploads import NOTEBOOK, read_cells, uploads
from oatlab.course.grading.work import GRADED, Work, load_class, short_digest
from oatlab.course.grading.worker import Limits
from oatlab.course.marking import Scheme, marking_scheme
from oatlab.course.masters import DEFAULT_COURSE_SEED, Edition, Master, solution_copy
from oatlab.course.seeds import private_seed, seed_file
from oatlab.course.submissions import Submission
from oatlab.messages import UserError, announce


def grade(
    master: Master,
    submissions: Path,
    out: Path,
    *,
    course_seed: int | str | None = None,
    roster: Path | None = None,
    marks_files: Sequence[Path] = (),
    choices: Sequence[tuple[str, str]] = (),
    limits: Limits = Limits(),  # noqa: B008 (a tuple)
    jobs: int | None = None,
    rerun: bool = False,
    confined: bool = True,
) -> list[Work]:
    """`choices` are pairs of a student's id and the file of theirs to mark."""
    is_ours = any((out / name).exists() for name in (FILE, marks.FILE, upgrades.FIRST_STATE))
    is_foreign = (out / "index.html").exists() and not is_ours
    if out.is_file() or out.resolve() == submissions.resolve() or is_foreign:
        raise UserError(f"{out} holds something else. Choose a separate --out for the grades.")
    out.mkdir(parents=True, exist_ok=True)
    with reports.locked(out):
        store = upgrades.open_store(out)
        students = Roster.current(store.get("roster"), roster)
        files = _read_files(submissions, out, students)
        if course_seed is None:
            course_seed = _default_seed(master, [*store.files(), *files.values()])
        scheme = marking_scheme(master, course_seed)
        _check_files(list(files.values()), submissions, store, scheme)
        store.set(roster=students.sheet, scheme=scheme.outline(), pictures=master.pictures())
        store.add_files(files)
        _choose(choices, store, students)
        # A typing error in a sheet should not wait for the code.
        works = reports.take_marks_sheet(store, scheme)
        for path in marks_files:
            announce(f"Rows taken from {path.name}: {marks.take(path, store, works, scheme)}.")
            works = load_class(store, scheme)
        solution = Submission(solution_copy(master, course_seed))
        private = [seed_file(), master.path, submissions, out]
        with contextlib.closing(Workers(scheme, limits, confined)) as workers:
            _mark_code(works, solution, private, store, workers, jobs, rerun)
        return reports.publish(store, scheme)


def _default_seed(master: Master, files: list[StoredFile]) -> int | str:
    """The private seed, unless more of the class has the public variant's handout."""
    handouts = Counter(Submission({"cells": file.cells}).handout for file in files)
    seeds: list[int | str] = [private_seed(), DEFAULT_COURSE_SEED]
    return max(seeds, key=lambda seed: handouts[master.name, Edition(master.notebook, seed).stamp])


def _read_files(source: Path, out: Path, roster: Roster) -> dict[tuple[str, str], StoredFile]:
    found, now = find_owners(list(uploads(source, skip=out)), roster.knows), time.time()
    if not any(upload.is_notebook for upload, _ in found):
        raise UserError(f"{source} holds no notebook. Name the submissions' folder or zip.")
    files: dict[tuple[str, str], StoredFile] = {}
    for upload, owner in found:
        key = owner.key or upload.label, short_digest(upload.data)
        if key not in files:
            cells, fault = read_cells(upload)
            files[key] = StoredFile(upload.label, [], fault, upload.modified, cells, now)
        files[key].owners.append(owner)
    return files


def _check_files(files: list[StoredFile], source: Path, store: Store, scheme: Scheme) -> None:
    """Refuse, before anything is stored, what would give wrong marks or replace right ones."""
    known, name = store.files(), store.get("scheme", {}).get("name")
    if not name and (store.out / upgrades.FIRST_STATE).exists():
        name = upgrades.open_first_layout(store, files)
    if name not in (None, scheme.name):
        raise UserError(f"{store.out} holds the grades of {name}. Choose another --out.")
    is_nameless = NOTEBOOK.search(source.name) and not names_someone(source.name)
    namesakes = [old for old in known if old.label == source.name]
    if is_nameless and any(old.cells != files[0].cells for old in namesakes):
        raise UserError(
            f"Another {source.name} has been graded, and the name does not say whose this one is. "
            "Put the student's id in it."
        )
    # If most of the class has another handout, the mistake is in the command.
    ours = scheme.name, scheme.stamp
    for group in (known + files, files) if len(files) > 2 else [known + files]:
        handouts = Counter(filter(None, (Submission({"cells": f.cells}).handout for f in group)))
        if 2 * handouts[ours] >= handouts.total():
            continue
        (name, _), most = next(each for each in handouts.most_common() if each[0] != ours)
        share = f"{most} of {handouts.total()} submissions"
        if name != scheme.name:
            raise UserError(f"{share} are of {name!r}, not {scheme.name!r}. Name that master.")
        raise UserError(
            f"{share} come from a handout of another course seed, so right answers would be marked "
            "wrong. Use the same --course-seed and master as for `oatlab handout`. If that ran on "
            f"another machine, copy its {seed_file().name} to {seed_file().parent}."
        )


def _choose(choices: Sequence[tuple[str, str]], store: Store, roster: Roster) -> None:
    for student, name in choices:
        found = [file for file in store.files() if f"/{file.label}".endswith(f"/{name}")]
        if (count := len({file.label for file in found})) != 1:
            raise UserError(
                f"--use: {count} files are named {name}. Give its path, as in the notes."
            )
        if roster.students and not roster.knows(student):
            raise UserError(f"--use: {student} is not on the roster.")
        store.choose(found[-1].id, time.time(), student)


def _mark_code(
    works: list[Work],
    solution: Submission,
    private: list[Path],
    store: Store,
    workers: Workers,
    jobs: int | None,
    rerun: bool,
) -> None:
    """Run the code that has changed, and store each submission's marks as they come."""
    scheme, known = workers.scheme, store.code_marks()
    checks = [dataclasses.asdict(check) for check in scheme.checks.values()]
    points = [part.points for part in scheme.parts]
    terms = short_digest(json.dumps([checks, points, workers.limits, oatlab.__version__]).encode())
    graded = {work.files[0].id: work.submission for work in works if work.status == GRADED}
    pending, digests = {}, {}
    for file, submission in graded.items():
        to_run = scheme.jobs(submission)
        digests[file] = {
            job.name: terms + short_digest(json.dumps([job.definitions, job.fault]).encode())
            for job in to_run
        }
        if not rerun:
            to_run = [
                j for j in to_run if known.get((file, j.name), [""])[0] != digests[file][j.name]
            ]
        if to_run:
            pending[file] = to_run
    if scheme.checks and (unchanged := len(graded) - len(pending)):
        announce(f"The code of {unchanged} was unchanged, and is not run again.")
    if any(job.definitions for to_run in pending.values() for job in to_run):
        workers.check_confinement(private)
        _check_solution(solution, workers)
    jobs = jobs or _default_jobs(workers.limits)
    with ThreadPoolExecutor(jobs) as pool, contextlib.closing(workers):
        futures = {pool.submit(workers.mark, to_run): file for file, to_run in pending.items()}
        for done in tqdm(as_completed(futures), "Marking", len(futures), leave=False, disable=None):
            store.add_code_marks(futures[done], done.result(), digests[futures[done]])


def _check_solution(solution: Submission, workers: Workers) -> None:
    """If the solution itself fails here, the fault is not the students'."""
    found = workers.mark(workers.scheme.jobs(solution))
    for name in workers.scheme.checks:
        if hint := found[name].hint if name in found else "The machine kept it from running.":
            raise UserError(
                f"The solution itself fails {name} here, so no code was marked. It was told: "
                f'"{hint}" Raise --time-limit or --memory-limit, or correct the master.'
            )


def _default_jobs(limits: Limits) -> int:
    """One for each core, if the memory allows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, int(psutil.virtual_memory().available / 1e9 / limits.gigabytes)))
