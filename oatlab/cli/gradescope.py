"""`oatlab gradescope`: write an assignment's autograder for Gradescope."""

import argparse
from pathlib import Path

from oatlab.cli.grade import add_marking_arguments, course_seed
from oatlab.course.grading.gradescope import write_autograder
from oatlab.course.grading.worker import Limits
from oatlab.course.masters import find_master
from oatlab.messages import UserError, announce


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_marking_arguments(parser)
    parser.add_argument("--out", required=True, type=Path, help="a file ending in .zip")


def run(args: argparse.Namespace) -> None:
    out = args.out.expanduser()
    if out.suffix.lower() != ".zip" or out.is_dir():
        raise UserError(f"--out must name a file ending in .zip, not {out}.")
    limits = Limits(args.time_limit, args.memory_limit)
    points = write_autograder(find_master(args.assignment), course_seed(args), limits, out)
    announce(
        f"Wrote {out}, for an autograder of {points:g} points. "
        "It holds the solutions and your course seed: keep it from students."
    )
