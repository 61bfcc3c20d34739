"""`oatlab train`"""

import argparse
from pathlib import Path

from oatlab.cli import flags
from oatlab.data import load
from oatlab.evaluation.accuracy import plan_attacks
from oatlab.evaluation.report import table
from oatlab.messages import announce
from oatlab.training import Config, Run, distributed
from oatlab.training.config import defining
from oatlab.training.folder import folder_name
from oatlab.training.results import record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", required=True, help="a catalogue name or a path")
    parser.add_argument("--ood", help="the OOD set; without it, the baseline is trained")
    parser.add_argument("--unlabelled", help="in-distribution images to pseudo-label")
    parser.add_argument(
        "--out", type=flags.path, help="the run's folder (default: one under runs/)"
    )
    parser.add_argument(
        "--attacks", type=flags.names, default=["pgd20", "cw20"], help="for the final test"
    )
    parser.add_argument("--test-size", type=flags.count, help="test images to use (default: all)")
    flags.add_config_flags(parser, "settings of the run")


def run(args: argparse.Namespace) -> None:
    config = Config(**flags.config_flags(args))
    plan_attacks(args.attacks, config.eps)  # a misspelt attack should not wait for the training
    target = load(args.target)
    ood, unlabelled = (None if name is None else load(name) for name in (args.ood, args.unlabelled))
    sources = [None if data is None else data.name for data in (target, ood, unlabelled)]
    # The same command gets the same folder, and so resumes; any other gets its own.
    words = [*(Path(name).name for name in sources if name), config.method, f"seed{config.seed}"]
    out = args.out or Path("runs") / folder_name(words, (defining(config), sources))
    training = Run(config, target, ood, unlabelled=unlabelled, out=out)
    if distributed.rank() == 0:
        kind = "the baseline (no --ood, so α has no effect)" if ood is None else "with OAT"
        announce(f"Training {kind} on {training.device}, into {out}. The same command resumes it.")
    training.train()
    if distributed.rank() > 0:
        return
    result = record(training, args.attacks, size=args.test_size)
    chosen_on = "the test set" if config.selection == "paper" else "validation data"
    size = result["test"]["size"]
    announce(f"Last checkpoint, step {result['step']:,}. {table(result['accuracy'], size)}")
    announce(
        f"Best on {chosen_on}, step {result['best_step']:,}. {table(result['best_accuracy'], size)}"
    )
