"""`oatlab lab [DIR]`: copy the notebooks to DIR, and open the tour in JupyterLab."""

import argparse
import os
import sysconfig
from pathlib import Path

from oatlab.cli.notebook_copies import TOUR, copy_notebooks
from oatlab.messages import UserError

# Declared so that in `--port 9999` the value is not taken for DIR.
FLAGS_WITH_VALUES = ("port", "ip", "browser")


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> None:
    try:
        from jupyterlab.labapp import LabApp
    except ImportError as error:
        raise UserError(f"JupyterLab does not load ({error}). Run `oatlab doctor`.") from error
    folder = args.folder.expanduser().resolve()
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
