"""Marking code: each submission in a process and a directory of its own, under limits.

This guards against accidents. It is no sandbox: docs/grading.md says what it does not stop.
"""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import psutil

import oatlab
from oatlab.course.attempts import Attempt, Job
from oatlab.course.grading.worker import Limits
from oatlab.course.marking import Mark, Scheme

_TRIES = 3
_INHERITED = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "SYSTEMROOT", "USERNAME", "OATLAB_DATA")


class Workers:
    """Several threads may call `mark` at once, and each gets a worker process."""

    def __init__(self, scheme: Scheme, limits: Limits) -> None:
        self.scheme, self.limits, self.is_closed = scheme, limits, False
        self.folder = tempfile.TemporaryDirectory(prefix="oatlab-", ignore_cleanup_errors=True)
        self.started: list[subprocess.Popen[bytes]] = []
        self.idle: list[subprocess.Popen[bytes]] = []

    def mark(self, jobs: list[Job]) -> dict[str, Mark]:
        """A mark for each job, but none for one that the machine kept from running."""
        attempts = {job.name: Attempt(fault=job.fault) for job in jobs if job.fault}
        tries: Counter[str] = Counter()
        while not self.is_closed:
            waiting = [job for job in jobs if job.name not in attempts and tries[job.name] < _TRIES]
            if not waiting:
                break
            tries[waiting[0].name] += 1
            attempts.update(zip((job.name for job in waiting), self.run(waiting), strict=False))
        return {name: self.scheme.judge(name, tried) for name, tried in attempts.items()}

    def run(self, jobs: list[Job]) -> list[Attempt]:
        """The attempts of as many jobs as one process got through."""
        try:
            worker = self.idle.pop()
        except IndexError:
            worker = self._start()
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(json.dumps(list(map(dataclasses.asdict, jobs))).encode() + b"\n")
            worker.stdin.flush()
            attempts = [Attempt(**fields) for fields in json.loads(worker.stdout.readline())]
        except (OSError, ValueError, TypeError):
            _kill(worker)
            return []
        self.idle.append(worker)
        return attempts

    def close(self) -> None:
        self.is_closed = True
        for worker in self.started:
            _kill(worker)
        self.folder.cleanup()

    def _start(self) -> subprocess.Popen[bytes]:
        """With one thread, no GPU and no downloads; and none of the instructor's tokens."""
        path = [str(Path(oatlab.__file__).parents[1]), *filter(os.path.isabs, sys.path)]
        environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), self.folder.name),
            **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
            "CUDA_VISIBLE_DEVICES": "-1",
            "MPLBACKEND": "Agg",
            "OATLAB_OFFLINE": "1",
            "PYTHONHASHSEED": "0",
            "PYTHONPATH": os.pathsep.join(path),
            "PYTHONUTF8": "1",
        }
        settings = json.dumps([self.limits, self.scheme.imports()])
        worker = subprocess.Popen(
            [sys.executable, "-m", "oatlab.course.grading.worker", str(os.getpid()), settings],
            cwd=self.folder.name,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.started.append(worker)
        return worker


def _kill(worker: subprocess.Popen[bytes]) -> None:
    """End a worker and all that it started."""
    if worker.returncode is None:
        with contextlib.suppress(psutil.Error, OSError):
            if sys.platform != "win32":
                os.killpg(worker.pid, signal.SIGKILL)
            for member in psutil.Process(worker.pid).children(recursive=True):
                member.kill()
        worker.kill()
        worker.wait()
