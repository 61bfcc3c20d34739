"""`oatlab export`: write the files that a learning system imports."""

import argparse
from pathlib import Path

from oatlab.course.grading.lms import export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("grades", type=Path, help="the --out folder of `oatlab grade`")
    add("--roster", type=Path, metavar="CSV", help="the system's export (default: the last given)")
    add("--column", metavar="TITLE", help="the assignment's title there (default: its name here)")


def run(args: argparse.Namespace) -> None:
    export(args.grades.expanduser(), args.roster and args.roster.expanduser(), args.column)
