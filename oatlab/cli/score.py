"""`oatlab score`"""

import argparse
import textwrap
from typing import Any

from oatlab.cli import flags
from oatlab.data import load
from oatlab.experiments.agreement import trust
from oatlab.experiments.ranking import rank
from oatlab.messages import aligned, announce


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", required=True, help="a catalogue name or a path")
    parser.add_argument(
        "--ood", required=True, nargs="+", action="extend", metavar="SET", help="the candidates"
    )
    parser.add_argument("--seed", type=flags.whole, default=0, help="of the baseline (default: 0)")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> dict[str, Any]:
    target, sources = load(args.target), {name: load(name) for name in dict.fromkeys(args.ood)}
    scores, cautions = rank(target, sources, args.seed, args.device), trust()
    rows = [[str(place), name, f"{scores[name]:.2f}"] for place, name in enumerate(scores, 1)]
    announce("\n".join(["", *aligned([["Rank", "OOD set", "Alignment"], *rows])]))
    announce("\nHow far to trust it (recorded):")
    for caution in cautions:
        announce(textwrap.fill(caution, 100, initial_indent="- ", subsequent_indent="  "))
    return {"ranking": list(scores), "scores": scores, "trust": cautions}
