"""Marking the code parts of a whole class, in parallel."""

import dataclasses
import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

from tqdm import tqdm

import oatlab
from oatlab.course.grading.entries import GRADED, Entry
from oatlab.course.grading.isolation import Limits, run_isolated
from oatlab.course.marking import Mark, Scheme, Submission
from oatlab.course.trials import Trial
from oatlab.messages import UserError


def mark_code(
    entries: list[Entry], scheme: Scheme, limits: Limits, jobs: int, known: dict[str, Mark]
) -> int:
    """Fill in each entry's `code`, and count the entries that had to be run.

    `known` has the marks of earlier runs and gains the new ones, even if this is interrupted.
    """
    graded = [entry for entry in entries if entry.status == GRADED]
    checks = {name: _digest(dataclasses.asdict(check)) for name, check in scheme.checks.items()}
    points = {part.id: part.points for part in scheme.parts}
    work = []
    for entry in graded:
        own = {}
        for trial in _trials(entry.submission, scheme):
            terms = checks[trial.name], points[trial.name], limits, oatlab.__version__
            own[_digest([entry.student.id, trial.definitions, trial.fault, terms])] = trial
        work.append(own)
    pending = [{key: each for key, each in own.items() if key not in known} for own in work]
    pending = list(filter(None, pending))
    stop = threading.Event()

    def mark(trials: dict[str, Trial]) -> None:
        attempts = run_isolated(list(trials.values()), limits, stop)
        for (key, trial), tried in zip(trials.items(), attempts, strict=True):
            judged = scheme.judge(trial.name, tried)
            known[key] = Mark(judged.points, judged.hint.encode(errors="replace").decode())

    with ThreadPoolExecutor(jobs) as pool:
        try:
            done = as_completed([pool.submit(mark, trials) for trials in pending])
            for future in tqdm(done, "Marking code", len(pending), leave=False, disable=None):
                future.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    for entry, own in zip(graded, work, strict=True):
        entry.code = {trial.name: known[key] for key, trial in own.items()}
    return len(pending)


def check_limits(solution: Entry, scheme: Scheme, limits: Limits, known: dict[str, Mark]) -> None:
    """If the solution itself fails here, the fault is not the students'."""
    marks = dict(known)
    mark_code([solution], scheme, limits, 1, marks)
    for name, mark in solution.code.items():
        if mark.hint:
            raise UserError(
                f"The solution itself fails {name} here, so nothing was graded. It was told: "
                f'"{mark.hint}" Raise --time-limit or --memory-limit, or mend the master.'
            )
    known.update(marks)


def _trials(submission: Submission, scheme: Scheme) -> list[Trial]:
    trials = []
    for name in scheme.checks:
        try:
            trials.append(scheme.trial(name, submission))
        except Exception as error:  # Nothing in one notebook may stop the batch.
            trials.append(Trial(name, fault=f"Your code could not be read: {error!r:.200}"))
    return trials


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
