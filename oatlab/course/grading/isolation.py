"""Marking code: each submission in a process and a directory of its own, under limits.

This guards against accidents. It is no sandbox: docs/grading.md says what it does not stop.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import psutil
from tqdm import tqdm

import oatlab
from oatlab.course.attempts import Attempt, Job
from oatlab.course.grading.work import GRADED, Work
from oatlab.course.marking import Mark, Scheme, Submission
from oatlab.messages import UserError

_POLL = 0.05  # seconds
_PATIENCE = 10  # times the limit, on the wall clock, however busy the machine is
_INHERITED = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "SYSTEMROOT", "USERNAME", "OATLAB_DATA")


class Limits(NamedTuple):
    seconds: float = 20  # for each part. Waiting for a free core does not count.
    gigabytes: float = 2


class Stopped(Exception):
    """The batch was interrupted."""


def run_isolated(
    jobs: list[Job], limits: Limits, stop: threading.Event | None = None
) -> list[Attempt]:
    """An attempt for each job. After one that ends the process, the rest get a new one."""
    attempts = {n: Attempt(fault=job.fault) for n, job in enumerate(jobs) if job.fault}
    while waiting := [n for n in range(len(jobs)) if n not in attempts]:
        with _started([jobs[n] for n in waiting], limits) as child:
            for place, number in enumerate(waiting):
                report = child.folder / f"{place}.json"
                fault = child.wait_for(report, limits, stop or threading.Event())
                attempts[number] = Attempt(fault=fault) if fault else _read(report)
                if fault:
                    break
    return [attempts[number] for number in range(len(jobs))]


class _Child:
    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        self.process, self.folder = process, folder
        self._family = {psutil.Process(process.pid)}  # and whatever it starts
        self._computed: dict[psutil.Process, float] = {}

    def wait_for(self, report: Path, limits: Limits, stop: threading.Event) -> str:
        """Why the report did not appear, or "" once it has."""
        start = last = time.monotonic()
        before, asleep = sum(self._computed.values()), 0.0
        while True:
            status = self.process.poll()
            memory, is_asleep = self._sample()
            if report.exists():
                return ""
            if status is not None:
                return f"Your code crashed Python, or made it exit ({_explain(status)})."
            if memory > limits.gigabytes * 1e9:
                return f"Your code was stopped: it took over {limits.gigabytes:g} GB of memory."
            now = time.monotonic()
            if is_asleep:
                asleep += now - last
            last = now
            computed = sum(self._computed.values()) - before
            if max(computed, asleep, (now - start) / _PATIENCE) > limits.seconds:
                return (
                    f"Your code was stopped after {limits.seconds:g} seconds. "
                    "Is there a loop that never ends?"
                )
            if stop.wait(_POLL):
                raise Stopped

    def _sample(self) -> tuple[int, bool]:
        """The memory in use, and whether all is asleep. It also notes the time computed."""
        memory, is_asleep = 0, True
        if self.process.returncode is None:
            with contextlib.suppress(psutil.Error):
                self._family.update(psutil.Process(self.process.pid).children(recursive=True))
        for member in filter(psutil.Process.is_running, self._family):
            with contextlib.suppress(psutil.Error), member.oneshot():
                self._computed[member] = sum(member.cpu_times()[:2])
                memory += member.memory_info().rss
                is_asleep &= member.status() not in ("running", "disk-sleep")
        return memory, is_asleep

    def kill(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        for member in self._family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        self.process.wait()


@contextlib.contextmanager
def _started(jobs: list[Job], limits: Limits) -> Iterator[_Child]:
    with tempfile.TemporaryDirectory(prefix="oatlab-grading-", ignore_cleanup_errors=True) as name:
        folder, home = Path(name), Path(name, "home")
        home.mkdir()
        order = {
            "jobs": [dataclasses.asdict(job) for job in jobs],
            "cpu_seconds": int(limits.seconds * len(jobs)) + 10,
        }
        (folder / "job.json").write_text(json.dumps(order), encoding="ascii")
        process = subprocess.Popen(
            [sys.executable, "-m", "oatlab.course.grading.child", name],
            cwd=home,
            env=_environment(home),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        child = _Child(process, folder)
        try:
            yield child
        finally:
            child.kill()


def _environment(home: Path) -> dict[str, str]:
    """One thread, no GPU and no downloads; and none of the instructor's tokens."""
    path = [str(Path(oatlab.__file__).parents[1]), *filter(os.path.isabs, sys.path)]
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), str(home)),
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        "CUDA_VISIBLE_DEVICES": "-1",
        "MPLBACKEND": "Agg",
        "OATLAB_OFFLINE": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join(path),
        "PYTHONUTF8": "1",
    }


def _read(report: Path) -> Attempt:
    try:
        return Attempt(**json.loads(report.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return Attempt(fault="The function's results could not be read.")


def _explain(status: int) -> str:
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"status {status}"


def mark_code(
    works: list[Work], scheme: Scheme, limits: Limits, processes: int, known: dict[str, Mark]
) -> int:
    """Fill in each work's `code`, and count the works that had to be run.

    `known` has the marks of earlier runs and gains the new ones, even if this is interrupted.
    """
    graded = [work for work in works if work.status == GRADED]
    checks = {name: _digest(dataclasses.asdict(check)) for name, check in scheme.checks.items()}
    points = {part.id: part.points for part in scheme.parts}
    by_student = []
    for work in graded:
        own = {}
        for job in _jobs(work.submission, scheme):
            terms = checks[job.name], points[job.name], limits, oatlab.__version__
            own[_digest([work.student.id, job.definitions, job.fault, terms])] = job
        by_student.append(own)
    pending = [{key: each for key, each in own.items() if key not in known} for own in by_student]
    pending = list(filter(None, pending))
    stop = threading.Event()

    def mark(jobs: dict[str, Job]) -> None:
        attempts = run_isolated(list(jobs.values()), limits, stop)
        for (key, job), tried in zip(jobs.items(), attempts, strict=True):
            judged = scheme.judge(job.name, tried)
            known[key] = Mark(judged.points, judged.hint.encode(errors="replace").decode())

    with ThreadPoolExecutor(processes) as pool:
        try:
            done = as_completed([pool.submit(mark, jobs) for jobs in pending])
            for future in tqdm(done, "Marking code", len(pending), leave=False, disable=None):
                future.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    for work, own in zip(graded, by_student, strict=True):
        work.code = {job.name: known[key] for key, job in own.items()}
    return len(pending)


def check_limits(solution: Work, scheme: Scheme, limits: Limits, known: dict[str, Mark]) -> None:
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


def _jobs(submission: Submission, scheme: Scheme) -> list[Job]:
    jobs = []
    for name in scheme.checks:
        try:
            jobs.append(scheme.job(name, submission))
        except Exception as error:  # Nothing in one notebook may stop the batch.
            jobs.append(Job(name, fault=f"Your code could not be read: {error!r:.200}"))
    return jobs


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
