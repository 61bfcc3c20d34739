"""The class-size CIFAR-10 experiment, through the command line: OAT-A against its baseline.

python benchmarks/headline.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from oatlab.experiments.comparison import Comparison

COMMAND = "train --target cifar10 --method pgd --train-size 1000"
ARMS = {"baseline": [], "OAT-A": ["--ood", "cifar100"]}


def main():
    results = {arm: [] for arm in ARMS}
    for seed in range(3):
        for arm, extra in ARMS.items():
            with tempfile.TemporaryDirectory() as out:
                flags = [*COMMAND.split(), *extra, "--seed", str(seed), "--out", out]
                started = time.perf_counter()
                subprocess.run(
                    [sys.executable, "-m", "oatlab", *flags], check=True, capture_output=True
                )
                seconds = time.perf_counter() - started
                result = json.loads(Path(out, "result.json").read_text(encoding="utf-8"))
            results[arm].append(result)
            last, best = (result[key]["worst"] for key in ("accuracy", "best_accuracy"))
            print(
                f"{arm}, seed {seed}: {seconds:.0f} s; last {last:.2%}, best {best:.2%}", flush=True
            )
    print(f"\n{Comparison(results)}\n\n{result['hardware']}, torch {result['torch']}")


if __name__ == "__main__":
    main()
