"""A process that runs students' code under limits, a submission for each line of its input.

It imports torch once, and starts a child for each submission. It is given the cases' inputs and
never the right answers. `isolation.py` starts it.
"""

import contextlib
import dataclasses
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import psutil

from oatlab.course.attempts import Attempt, Job, describe, run_job

_POLL = 0.05  # seconds
_STALL_FACTOR = 10  # times the limit, for a child that neither computes nor sleeps
_MAX_FILE_BYTES = 100 * 10**6
# A fork inherits the imports, but only on Linux is it safe after torch's.
_PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


class Limits(NamedTuple):
    seconds: float = 20  # for each part. Waiting for a free core does not count.
    gigabytes: float = 2


def main() -> None:
    grader = psutil.Process(int(sys.argv[1]))
    limits, imports = json.loads(sys.argv[2])
    for statement in imports:
        with contextlib.suppress(Exception), contextlib.redirect_stdout(sys.stderr):
            exec(statement, {})
            if "torch" in sys.modules:
                import torch._dynamo  # noqa: F401 (the first optimiser takes seconds to load it)
    for line in sys.stdin:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            attempts = list(_supervise(json.loads(line), home, Limits(*limits), grader))
        print(json.dumps(attempts), flush=True)


def _supervise(jobs: list[Any], home: str, limits: Limits, grader: psutil.Process) -> Iterator[Any]:
    """An attempt for each job, up to one that ends the child. A machine's fault gives none."""
    if fault := _fault(None, psutil.Process().memory_info().rss, 0, limits):  # by the imports alone
        yield {"fault": fault}
        return
    reports, sender = _PROCESSES.Pipe(duplex=False)
    child = _PROCESSES.Process(target=_run, args=(jobs, home, limits, sender))
    child.start()
    process = psutil.Process(child.pid)
    cpu_seconds = {process: 0.0}  # of the child, and of whatever it starts
    try:
        for _ in jobs:
            last = time.monotonic()
            before, asleep, stalled = sum(cpu_seconds.values()), 0.0, 0.0
            while not reports.poll(_POLL):
                now, earlier = time.monotonic(), sum(cpu_seconds.values())
                memory, is_asleep = _sample(process, cpu_seconds)
                if is_asleep:
                    asleep += now - last
                stalled = stalled + now - last if sum(cpu_seconds.values()) == earlier else 0.0
                last = now
                if not grader.is_running() or grader.status() == psutil.STATUS_ZOMBIE:
                    return
                if child.exitcode in (-9, -15) or stalled > _STALL_FACTOR * limits.seconds:
                    return  # SIGKILL and SIGTERM come from outside, as when memory runs out.
                computed = sum(cpu_seconds.values()) - before
                fault = _fault(child.exitcode, memory, max(computed, asleep), limits)
                if fault and not reports.poll():  # With a report, it is the next job's fault.
                    yield {"fault": fault}
                    return
            yield json.loads(reports.recv_bytes())
    finally:
        _sample(process, cpu_seconds)
        for member in cpu_seconds:
            with contextlib.suppress(psutil.Error):
                member.kill()
        child.join()


def _sample(child: psutil.Process, cpu_seconds: dict[psutil.Process, float]) -> tuple[int, bool]:
    """The memory in use, and whether all is asleep. It also brings `cpu_seconds` up to date."""
    memory, is_asleep, family = 0, True, set(cpu_seconds)
    with contextlib.suppress(psutil.Error):
        family.update(child.children(recursive=True))
    for member in filter(psutil.Process.is_running, family):
        with contextlib.suppress(psutil.Error), member.oneshot():
            cpu_seconds[member] = sum(member.cpu_times()[:2])
            memory += member.memory_info().rss
            is_asleep &= member.status() not in ("running", "disk-sleep", "stopped")
    return memory, is_asleep


def _fault(status: int | None, memory: int, seconds: float, limits: Limits) -> str:
    if status is not None:
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        return f"Your code crashed Python, or made it exit ({cause})."
    if memory > limits.gigabytes * 1e9:
        return f"Your code was stopped: it took over {limits.gigabytes:g} GB of memory."
    if seconds > limits.seconds:
        advice = "Is there a loop that never ends?"
        return f"Your code was stopped after {limits.seconds:g} seconds. {advice}"
    return ""


def _run(jobs: list[Any], home: str, limits: Limits, sender: Any) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The worker's output is for the grader.
    os.chdir(home)
    os.environ.update(dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), home))
    if sys.platform != "win32":
        import resource

        # So that an endless loop neither fills the disk nor outlives a worker that was killed.
        for kind, most in (
            (resource.RLIMIT_CPU, int(limits.seconds * len(jobs)) + 10),
            (resource.RLIMIT_FSIZE, _MAX_FILE_BYTES),
            (resource.RLIMIT_CORE, 0),
        ):
            with contextlib.suppress(ValueError):  # The system's own limit is lower.
                resource.setrlimit(kind, (most, most))
    for fields in jobs:
        try:
            tried = run_job(Job(**fields))
        except BaseException as error:
            tried = Attempt(fault=f"Your code raised {describe(error)}")
        sender.send_bytes(json.dumps(dataclasses.asdict(tried)).encode())
    time.sleep(60)  # until the worker has seen what it started, and ends them all


if __name__ == "__main__":
    main()
