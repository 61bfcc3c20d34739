"""Run what the records lack. Start it once for each core: the processes share out the work."""

import argparse
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock, Timeout

from studies import bench, bias, ideas, ledger, search, sources, tables
from studies.design import Arm, NotReady, Study

STUDIES: dict[str, Callable[[], Study]] = {
    **tables.STUDIES,
    **search.STUDIES,
    **sources.STUDIES,
    **ideas.STUDIES,
    **bias.STUDIES,
}


def lacking(name: str, study: Study, autoattack: str) -> Iterator[tuple[Arm, int]]:
    """Seed by seed, so that a study that is cut short has whole comparisons."""
    stored = ledger.rows(name)
    for seed in study.seeds:
        for arm in study.arms:
            run = ledger.find(stored, arm, seed)
            if run is None:
                wanted = autoattack != "only"
            else:
                figures = [run["values"][checkpoint] for checkpoint in arm.autoattack]
                wanted = autoattack != "never" and not all("aa" in each for each in figures)
            if wanted:
                yield arm, seed


def do(name: str, study: Study, arm: Arm, seed: int, autoattack: str) -> None:
    started, stored = time.monotonic(), ledger.rows(name)
    # Without its weights a run is trained again, and all its figures are replaced.
    run = ledger.find(stored, arm, seed) if bench.is_trained(arm, seed) else None
    entry = {"row": stored[arm.name], "run": run} if run else bench.test(arm, seed)
    if autoattack != "never":
        for checkpoint, value in bench.autoattack(arm, seed).items():
            entry["run"]["values"][checkpoint]["aa"] = value
    ledger.add(name, study, arm, entry)
    print(f"{name} {arm.name} seed {seed}: {time.monotonic() - started:.0f} s", flush=True)


def do_next(names: list[str], autoattack: str, failed: set[str]) -> bool:
    """Do the first job that no other process has taken. False if there is none."""
    for name, _, pattern in (each.partition("=") for each in names):
        try:
            study = STUDIES[name]()
        except NotReady:
            continue
        for arm, seed in lacking(name, study, autoattack):
            if not fnmatch(f"{arm.name}:{seed}", pattern or "*"):
                continue
            if (key := bench.key(arm, seed)) in failed:
                continue
            try:
                with FileLock(bench.folder / f"{key}.claim", timeout=0):
                    if (arm, seed) in lacking(name, study, autoattack):
                        do(name, study, arm, seed, autoattack)
            except Timeout:
                continue
            except Exception:  # One bad run must not cost the hours of those after it.
                failed.add(key)
                print(f"FAILED: {name} {arm.name} seed {seed}\n{traceback.format_exc()}")
            return True
    return False


def is_taken(claim: Path) -> bool:
    try:
        with FileLock(claim, timeout=0):
            return False
    except Timeout:
        return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m studies", description=__doc__)
    parts = "NAME=PATTERN runs only the ROW:SEED that match, as in 'table1=cifar10/*:0'"
    parser.add_argument("names", nargs="+", metavar="NAME", help=f"{', '.join(STUDIES)}. {parts}")
    parser.add_argument("--autoattack", choices=("too", "never", "only"), default="too")
    parser.add_argument("--out", type=Path, default="results/studies", help="for trained weights")
    parser.add_argument("--commit", help="for a copy of the code that is outside git")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="fp32")
    args = parser.parse_args()
    if unknown := {name.partition("=")[0] for name in args.names} - set(STUDIES):
        parser.error(f"There is no study {unknown.pop()!r}. Choose from {', '.join(STUDIES)}.")

    bench.folder = args.out / args.precision
    bench.folder.mkdir(parents=True, exist_ok=True)
    bench.hardware = {"device": args.device, "precision": args.precision}
    describe = ["git", "describe", "--always", "--dirty"]
    bench.commit = args.commit or subprocess.check_output(describe, text=True).strip()
    warnings.simplefilter("once")
    failed: set[str] = set()
    while True:
        busy = any(map(is_taken, bench.folder.glob("*.claim")))
        if not do_next(args.names, args.autoattack, failed):
            if not busy:
                break
            time.sleep(5)  # Another process's run may be the last that a later stage waits for.
    for name in args.names:
        try:
            STUDIES[name.partition("=")[0]]()
        except NotReady as earlier:
            sys.exit(f"{name} is planned from the results of {earlier}. Run that first.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
