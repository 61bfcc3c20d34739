"""`oatlab mark`: open the marking pages of a graded class."""

import argparse
from pathlib import Path

from oatlab.course.grading.server import serve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("grades", type=Path, help="the --out folder of `oatlab grade`")
    add("--port", type=int, default=8642, help="on this machine only (default: %(default)s)")
    add("--no-browser", action="store_true", help="only print the address")


def run(args: argparse.Namespace) -> None:
    serve(args.grades.expanduser(), args.port, open_browser=not args.no_browser)
