"""`oatlab score`"""

import argparse
import textwrap
import warnings
from typing import Any

from oatlab.cli import flags
from oatlab.cli.train import add_bias_flags, load_target
from oatlab.data import load
from oatlab.experiments.ranking import SCORE_NAMES, rank, trust
from oatlab.messages import OatlabWarning, announce, warn
from oatlab.tables import Table
from oatlab.training import Config
from oatlab.training.devices import choose_device


def add_score_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", required=True, help="a catalogue name or a path")
    parser.add_argument(
        "--ood", required=True, nargs="+", action="extend", metavar="SET", help="the candidates"
    )
    parser.add_argument("--size", type=flags.pixels, default=32, help="in pixels (default: 32)")
    parser.add_argument("--seed", type=flags.whole, default=0, help="of the baseline (default: 0)")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    planned = "the training that you plan: pgd for OAT-A (the default), standard for OAT-S"
    parser.add_argument("--method", choices=SCORE_NAMES, default="pgd", help=planned)
    add_bias_flags(parser)


def run_score(args: argparse.Namespace) -> dict[str, Any]:
    choose_device(Config(seed=args.seed, device=args.device).device)  # before any download
    target = load_target(args, args.seed, args.size)
    sources = {name: load(name, args.size) for name in dict.fromkeys(args.ood)}
    # Warnings are held back, so that they stand beside the ranking that they concern.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", OatlabWarning)
        scores = rank(target, sources, args.seed, args.device, args.method)
    warned, cautions = [str(each.message) for each in caught], trust(args.method)
    rows = [[str(place), name, f"{scores[name]:.2f}"] for place, name in enumerate(scores, 1)]
    announce(f"\n{Table('', [['Rank', 'OOD set', SCORE_NAMES[args.method].title()], *rows])}")
    for message in warned:
        warn(message)
    announce("\nHow far to trust it (recorded):")
    for caution in cautions:
        announce(textwrap.fill(caution, 100, initial_indent="- ", subsequent_indent="  "))
    return {"ranking": list(scores), "scores": scores, "trust": cautions, "warnings": warned}
