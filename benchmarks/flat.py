"""Step time and memory over a run ten times the usual length, validation and checkpoints included.

python benchmarks/flat.py
"""

import statistics
import tempfile
import time

import psutil

import oatlab
from oatlab.training.devices import describe


def main():
    usual = oatlab.Config.steps
    target, ood = oatlab.load("cifar10"), oatlab.load("cifar100")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out:
        run = oatlab.Run(oatlab.Config(steps=10 * usual), target, ood, out=out)
        print(f"{describe(run.device)}\n| Steps | Median step (ms) | Memory (MB) |\n|---|---|---|")
        while not run.finished:
            times = []
            for _ in range(usual):
                started = time.perf_counter()
                run.advance()
                times.append(time.perf_counter() - started)
            memory = psutil.Process().memory_info().rss / 1e6
            print(
                f"| {run.steps_done:,} | {statistics.median(times) * 1e3:.1f} | {memory:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
