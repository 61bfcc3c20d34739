"""Private memory and start-up time for a target of 1,000 classes, as it grows tenfold.

    python benchmarks/large_target.py [--gigabytes 0.2 2]

The target is an .npy file of noise at 64 px with no test split. The OOD set is a quarter as large,
at 96 px, so it has to be fitted. One process prepares them and trains, and a second resumes and
tests. Private memory is the peak of Linux's RssAnon, which leaves out the pages of mapped files.
It needs 1.4 times the largest size free in the temporary folder.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CLASSES, STEPS, LIMIT = 1000, 20, 1e9


def write_noise(path: Path, gigabytes: float, side: int) -> int:
    count, draws = round(gigabytes * 1e9 / (3 * side * side)), np.random.default_rng(side)
    images = np.lib.format.open_memmap(path, "w+", np.uint8, (count, 3, side, side))
    for start in range(0, count, 500):
        part = images[start : start + 500]
        part[:] = draws.integers(256, size=part.shape, dtype=np.uint8)
    images.flush()
    return count


def work(folder: Path, stage: str) -> None:
    """What a user's program does. Its last line of output is the measurements."""
    from oatlab import Config, Run, evaluate, load

    config = Config(method="standard", width=4, steps=STEPS, train_size=None, validate_every=STEPS)
    began = time.process_time()
    run = Run(config, load(folder / "target"), load(folder / "ood.npy"), out=folder / "run")
    found = {"start": time.process_time() - began}
    if stage == "first":
        run.train(until=STEPS // 2, progress=False)
    else:
        assert run.steps_done == STEPS // 2, "the run did not resume"
        evaluate(run.train(progress=False).model, run.target.test, [])
        found["tested"] = len(run.target.test)
    print(json.dumps(found))


def measure(folder: Path, stage: str) -> dict[str, float]:
    command = [sys.executable, __file__, "--work", str(folder), stage]
    environment, peak = os.environ | {"OATLAB_CACHE": str(folder / "cache")}, 0
    with (folder / "output").open("w", encoding="utf-8") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")
            if match := re.search(r"RssAnon:\s*(\d+) kB", status):
                peak = max(peak, 1024 * int(match[1]))
            time.sleep(0.05)
    printed = (folder / "output").read_text(encoding="utf-8")
    if process.returncode:
        sys.exit(printed)
    return json.loads(printed[printed.rindex("{") : printed.rindex("}") + 1]) | {"peak": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[0.2, 2])
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        return work(Path(args.work[0]), args.work[1])
    peaks = []
    for gigabytes in args.gigabytes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "target").mkdir()
            count = write_noise(folder / "target" / "images.npy", gigabytes, 64)
            np.save(folder / "target" / "labels.npy", np.arange(count) % CLASSES)
            write_noise(folder / "ood.npy", gigabytes / 4, 96)
            first, again = measure(folder, "first"), measure(folder, "again")
        peaks += [first["peak"], again["peak"]]
        print(
            f"{gigabytes:g} GB, {count:,} images, {again['tested']:,} of them tested\n"
            f"  prepare and train: {first['peak'] / 1e6:,.0f} MB private, start-up "
            f"{first['start']:.1f} CPU s ({first['start'] / gigabytes:.1f} a GB)\n"
            f"  resume and test:   {again['peak'] / 1e6:,.0f} MB private, start-up "
            f"{again['start']:.1f} CPU s",
            flush=True,
        )
    if max(peaks) >= LIMIT:
        sys.exit("Private memory passed 1 GB.")


if __name__ == "__main__":
    main()
