"""`oatlab grade`: from a folder or zip of submissions to a gradebook and feedback."""

import argparse
import math
from pathlib import Path

from oatlab.course.grading.batch import grade
from oatlab.course.grading.worker import Limits
from oatlab.course.masters import DEFAULT_COURSE_SEED, find_master
from oatlab.messages import UserError, announce


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_marking_arguments(parser)
    add = parser.add_argument
    add("submissions", type=_path, help="a folder, the zip from an LMS, or one notebook")
    add("--out", required=True, type=_path, metavar="DIR", help="the same one for late work too")
    add("--roster", type=_path, metavar="CSV", help='with a column "id", "email" or "name"')
    add(
        "--marks",
        type=_path,
        action="extend",
        nargs="+",
        default=[],
        metavar="CSV",
        help='sheets with the columns "question", "student" and "mark"; the newest mark counts',
    )
    add(
        "--use",
        nargs=2,
        action="append",
        default=[],
        metavar=("STUDENT", "FILE"),
        help="say whose a file is, and that it is the one of theirs to mark",
    )
    add("--jobs", type=_positive, metavar="N", help="submissions at a time (default: one a core)")
    add("--rerun", action="store_true", help="also run code that has not changed since last time")


def add_marking_arguments(parser: argparse.ArgumentParser) -> None:
    add, usual = parser.add_argument, Limits()
    add("assignment", help="a name such as assignment1, or the path of a master")
    add("--course-seed", metavar="SEED", help="the one that you gave `oatlab handout`")
    for flag, unit, default, about in (
        ("--time-limit", "SECONDS", usual.seconds, "for each code part"),
        ("--memory-limit", "GB", usual.gigabytes, "for each submission"),
    ):
        about += " (default: %(default)s)"
        add(flag, type=_positive, default=float(default), metavar=unit, help=about)


def run(args: argparse.Namespace) -> None:
    grade(
        find_master(args.assignment),
        args.submissions,
        args.out,
        course_seed=course_seed(args),
        roster=args.roster,
        marks_files=args.marks,
        choices=args.use,
        limits=Limits(args.time_limit, args.memory_limit),
        jobs=args.jobs and math.ceil(args.jobs),
        rerun=args.rerun,
    )


def course_seed(args: argparse.Namespace) -> int | str:
    if args.course_seed is None:
        announce("Without --course-seed, the variant and the hidden cases are the public ones.")
    elif not args.course_seed.strip():
        raise UserError("--course-seed is empty. Give the one that you gave `oatlab handout`.")
    return args.course_seed or DEFAULT_COURSE_SEED


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < 1e9:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
