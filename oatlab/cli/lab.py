"""`oatlab lab [DIR]`: copy the notebooks to DIR, and open the tour in JupyterLab."""

import argparse
import os
import sysconfig
from importlib import metadata
from pathlib import Path

from oatlab.files import atomic_write
from oatlab.messages import UserError, announce

TOUR = "00_tour.ipynb"
# Declared so that in `--port 9999` the value is not taken for DIR.
FLAGS_WITH_VALUES = ("port", "ip", "browser")


def add_lab_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("oatlab-notebooks"),
        metavar="DIR",
        help="where your copies go (default: %(default)s); no file there is ever overwritten",
    )
    for flag in FLAGS_WITH_VALUES:
        parser.add_argument(f"--{flag}", help="as in JupyterLab")
    parser.epilog = "Other flags go to JupyterLab too. Write those with a value as --name=value."


def run_lab(args: argparse.Namespace) -> None:
    try:
        from jupyterlab.labapp import LabApp
    except ImportError as error:
        raise UserError(f"JupyterLab does not load ({error}). Run `oatlab doctor`.") from error
    folder = args.folder.resolve()
    copy_notebooks(folder)
    for name in ("OATLAB_DATA", "OATLAB_CACHE"):
        if os.environ.get(name):  # A kernel starts in its notebook's folder, not in this one.
            os.environ[name] = str(Path(os.environ[name]).expanduser().resolve())
    # Use this environment's kernel, and let `!oatlab` in a cell find this environment's command.
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    flags = [f"--{flag}={value}" for flag in FLAGS_WITH_VALUES if (value := getattr(args, flag))]
    os.chdir(folder)
    LabApp.launch_instance([f"--LabApp.default_url=/lab/tree/{TOUR}", *flags, *args.extra])


def notebook_folder() -> Path:
    """The originals: beside the package in a checkout, or under share/ when installed."""
    checkout = Path(__file__).resolve().parents[2]
    if (checkout / "start.py").exists() and (checkout / "notebooks" / TOUR).exists():
        return checkout / "notebooks"
    for distribution in metadata.distributions(name="oatlab"):
        for file in distribution.files or ():
            if file.name == TOUR and (found := Path(file.locate())).exists():
                return found.resolve().parent
    raise UserError("This install has no notebooks. Install the kit again: see docs/install.md.")


def copy_notebooks(folder: Path) -> None:
    originals = notebook_folder()
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the notebooks.")
    copied, kept = 0, []
    for original in sorted(originals.rglob("*.ipynb")):
        name = original.relative_to(originals)
        # The assignments' masters hold the solutions; `oatlab handout` makes students' copies.
        if name.parts[0] == "assignments" or any(part.startswith(".") for part in name.parts):
            continue
        copy, content = folder / name, original.read_bytes()
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(copy) as file:
                file.write(content)
            copied += 1
        elif copy.read_bytes() != content:
            kept.append(name.as_posix())
    if copied:
        announce(f"Copied {copied} notebook{'s' if copied > 1 else ''} to {folder}.")
    if kept:
        announce(f"Kept your edited {', '.join(kept)}. Rename or delete one to get a fresh copy.")
