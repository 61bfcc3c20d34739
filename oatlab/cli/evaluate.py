"""`oatlab evaluate`"""

import argparse
from pathlib import Path
from typing import Any

from torch import nn

from oatlab.cli import flags
from oatlab.data import as_target, load
from oatlab.evaluation import evaluate
from oatlab.messages import UserError, announce
from oatlab.models import load_trades
from oatlab.training import Config
from oatlab.training.devices import choose_device
from oatlab.training.results import reopen


def add_evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="a run's folder, or a checkpoint in TRADES' format")
    parser.add_argument(
        "--attacks",
        type=flags.names,
        default=["pgd20", "cw20"],
        help="any of fgsm, pgdT, cwT, aa, pg-trades, pg-madry, pg-rst (default: pgd20,cw20)",
    )
    parser.add_argument("--test-size", type=flags.count, help="test images to use (default: all)")
    parser.add_argument("--eps", type=flags.number, help="such as 8/255 (default: the run's)")
    parser.add_argument("--norm", choices=["linf", "l2"], default="linf", help="of eps")
    parser.add_argument("--step-size", type=flags.number, help="of pgdT and cwT (default: eps/4)")
    parser.add_argument("--restarts", type=flags.count, default=1, help="of pgdT and cwT")
    parser.add_argument("--best", action="store_true", help="the best checkpoint, not the last")
    parser.add_argument("--target", help="the data set to test on (default: the run's)")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    parser.add_argument("--batch-size", type=flags.count, help="images attacked at a time")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run_evaluate(args: argparse.Namespace) -> dict[str, Any]:
    if args.norm == "l2" and args.eps is None:
        raise UserError("--norm l2 needs --eps, such as 0.5: the run's own is a budget for L∞.")
    device = choose_device(args.device)
    model: nn.Module
    if args.run.is_file():
        if args.target is None:
            raise UserError(
                f"{args.run} is a file. Name the run's folder; or, for a checkpoint in TRADES' "
                "format, add --target with its data set."
            )
        config, model, images = Config(), load_trades(args.run), as_target(load(args.target)).test
    else:
        config, model, images = reopen(args.run, args.best, args.target)
    eps = config.eps if args.eps is None else args.eps
    assert images is not None
    report = evaluate(
        model.to(device),
        images,
        args.attacks,
        eps,
        size=args.test_size,
        step_size=args.step_size,
        restarts=args.restarts,
        batch_size=args.batch_size,
        norm=args.norm,
    )
    budget = f"{eps:g} in L2" if args.norm == "l2" else f"{eps * 255:.3g}/255"
    announce(f"eps = {budget}. {report}")
    return {
        "accuracy": report.accuracy,
        "interval": report.interval,
        "size": report.size,
        "eps": eps,
        "norm": args.norm,
        "warnings": report.warnings,
    }
