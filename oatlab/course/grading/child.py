"""The process that runs one student's code: `python -m oatlab.course.grading.child FOLDER`.

It is given the cases' inputs and never the right answers. `isolation.py` starts and watches it.
"""

import dataclasses
import json
import os
import sys
from pathlib import Path

from oatlab.course.attempts import Attempt, Job, describe, run_job

LARGEST_FILE = 100 * 10**6


def main(folder: Path) -> None:
    order = json.loads((folder / "job.json").read_bytes())
    if sys.platform != "win32":
        _set_backstops(order["cpu_seconds"])
    for number, fields in enumerate(order["jobs"]):
        try:
            tried = run_job(Job(**fields))
        except BaseException as error:
            tried = Attempt(fault=f"Your code raised {describe(error)}")
        partial = folder / "partial"
        partial.write_text(json.dumps(dataclasses.asdict(tried)), encoding="ascii")
        partial.replace(folder / f"{number}.json")


def _set_backstops(cpu_seconds: int) -> None:
    """So that an endless loop neither fills the disk nor outlives a grader that was killed."""
    import resource

    for kind, most in (
        (resource.RLIMIT_CPU, cpu_seconds),
        (resource.RLIMIT_FSIZE, LARGEST_FILE),
        (resource.RLIMIT_CORE, 0),
    ):
        allowed = resource.getrlimit(kind)[1]
        most = most if allowed == resource.RLIM_INFINITY else min(most, allowed)
        resource.setrlimit(kind, (most, most))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # without waiting for a thread that the student left running
