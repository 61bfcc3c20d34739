"""How the data layer scales: opening a cached set, preparing one, and training against a large one.

    python benchmarks/data.py [open] [prepare] [train]

`open` needs cifar10 in the data folder. `train` writes 3 GB of generated images to a temporary
folder. Private memory is anonymous resident memory, so this runs on Linux only; mapped pages are
left out, because the system shares and reclaims them.
"""

import argparse
import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import oatlab
from oatlab.data.store import writing

FEW, MANY = 5_000, 50_000  # JPEG files of 64 px
STEPS = 300


def private_megabytes() -> float:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


@contextlib.contextmanager
def measured() -> Iterator[None]:
    """Print the block's seconds, processor seconds and peak private memory, for the parent."""
    peak, done = private_megabytes(), threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, private_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    began, used = time.perf_counter(), time.process_time()
    yield
    done.set()
    times = time.perf_counter() - began, time.process_time() - used
    print(json.dumps([*times, max(peak, private_megabytes())]))


def child(job: str, source: str) -> None:
    load = oatlab.load  # importing torch is not part of any figure
    if job == "load":
        with measured():
            load(source)
        return
    config = oatlab.Config(method="standard", steps=STEPS, batch_size=128, width=8, val_size=0)
    target = load("planted", size=int(job))
    with measured():
        oatlab.Run(config, target, load(source)).train(progress=False)


def in_new_process(job: str, source: object, cache: Path) -> list[float]:
    command = [sys.executable, __file__, "--child", job, str(source)]
    environment = os.environ | {"OATLAB_CACHE": str(cache), "OATLAB_OFFLINE": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout.splitlines()[-1])


def jpegs(count: int) -> Iterator[tuple[str, bytes]]:
    coarse = np.random.default_rng(0).integers(0, 256, (100, 8, 8, 3), np.uint8)
    files = [io.BytesIO() for _ in coarse]
    for pixels, file in zip(coarse, files, strict=True):
        Image.fromarray(pixels).resize((64, 64)).save(file, "JPEG")
    return ((f"class{n % 10}/{n}.jpg", files[n % 100].getvalue()) for n in range(count))


def as_tar(scratch: Path, count: int) -> Path:
    path = scratch / f"{count}.tar"
    with tarfile.open(path, "w") as archive:
        for name, data in jpegs(count):
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def as_folder(scratch: Path, count: int) -> Path:
    for name, data in jpegs(count):
        (path := scratch / str(count) / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return scratch / str(count)


def bench_open(scratch: Path) -> None:
    sources = {"cifar10": "cifar10"}
    sources |= {f"a folder of {n:,} files": as_folder(scratch, n) for n in (FEW, MANY)}
    for title, source in sources.items():
        _, *again = (in_new_process("load", source, scratch / "cache")[0] for _ in range(4))
        print(f"Opening {title} from the cache: {statistics.median(again):.3f} s (median of 3)")


def bench_prepare(scratch: Path) -> None:
    sources = {count: as_tar(scratch, count) for count in (FEW, MANY)}
    rounds = [
        {n: in_new_process("load", path, scratch / f"cache{turn}") for n, path in sources.items()}
        for turn in range(3)
    ]
    results = {n: np.median([figures[n] for figures in rounds], axis=0) for n in sources}
    for count, (seconds, busy, peak) in results.items():
        print(
            f"Preparing {count:,} JPEGs ({count * 3 * 64 * 64 / 1e6:.0f} MB decoded): "
            f"{seconds:.2f} s, {busy:.2f} s of processor time, peak {peak:.0f} MB private"
        )
    wall, busy, _ = results[MANY] / results[FEW]
    print(f"Ten times the images: {wall:.1f} times as long, {busy:.1f} times the processor time")


def bench_train(scratch: Path) -> None:
    block = np.random.default_rng(0).integers(0, 256, (10_000, 3, 32, 32), np.uint8)
    for count in (10_000, 1_000_000):
        with writing(scratch / f"ood{count}") as draft:
            for number in range(count // len(block)):
                draft.append("train", block + np.uint8(number))
    for side, case in ((32, "in the target's shape"), (16, "to be resized first")):
        few, many = (
            in_new_process(str(side), scratch / f"ood{count}", scratch / "cache")[2]
            for count in (10_000, 1_000_000)
        )
        print(
            f"Training {STEPS} steps, OOD images {case}: peak {few:.0f} MB private against 10,000 "
            f"and {many:.0f} MB against 1,000,000 ({many - few:+.0f} MB)"
        )


def main() -> None:
    parts = {"open": bench_open, "prepare": bench_prepare, "train": bench_train}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="open, prepare or train; by default all")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return child(*args.child)
    if set(args.parts) - set(parts):
        parser.error(f"choose among {', '.join(parts)}")
    for name in args.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
