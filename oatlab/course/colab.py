"""What a handout's set-up cell does once it has the kit: the device, Drive and the command."""

import importlib.util
import os
import shlex
import sys
from importlib import metadata
from pathlib import Path

import oatlab
from oatlab.messages import announce

# requirements.txt, less what only a Jupyter server needs. Colab has them all.
NEEDED = (
    "filelock ipywidgets matplotlib numpy pillow platformdirs pyarrow requests scipy seaborn torch "
    "torchvision tqdm"
)
# Colab's disk, which goes when the session does.
SESSION = Path("/content") if Path("/content").is_dir() else Path.cwd()
LOST = "Downloads and runs will be lost when this session ends."


def set_up_session(*, drive: bool = True) -> None:
    """Say what this session has. On Colab, with `drive`, keep data and runs on Google Drive."""
    announce(f"oatlab {oatlab.__version__} is ready.")
    on_colab = "google.colab" in sys.modules or "COLAB_RELEASE_TAG" in os.environ
    _share_kit(with_command=on_colab)
    if missing := " ".join(name for name in NEEDED.split() if not _installed(name)):
        announce(f"Some packages are missing. Run this in a new cell: %pip install {missing}")
    if importlib.util.find_spec("torch"):
        announce(_device(on_colab))
    if on_colab:
        announce(_use_drive() if drive else _leave_drive())


def _installed(name: str) -> bool:
    return any(metadata.distributions(name=name))


def _share_kit(with_command: bool) -> None:
    """Let a process that a cell starts, such as `!oatlab train`, find this copy of the kit."""
    home = Path(oatlab.__file__).parents[1]
    if not home.name.startswith("oatlab-kit-"):  # It is an installed one.
        return
    _put_first("PYTHONPATH", home)
    if with_command:
        (command := home / "bin/oatlab").parent.mkdir(exist_ok=True)
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m oatlab "$@"\n'
        command.write_text(script, encoding="utf-8")
        command.chmod(0o755)
        _put_first("PATH", command.parent)


def _put_first(variable: str, folder: Path) -> None:
    others = os.environ.get(variable, "").split(os.pathsep)
    os.environ[variable] = os.pathsep.join(dict.fromkeys([str(folder), *filter(None, others)]))


def _device(on_colab: bool) -> str:
    import torch

    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        return f"GPU: {card.name}, {card.total_memory / 2**30:.0f} GB."
    if torch.backends.mps.is_available():
        return "GPU: Apple's, through MPS."
    ask = " To ask for one: Runtime > Change runtime type > T4 GPU." if on_colab else ""
    return f"No GPU. The CPU is enough for everything at class size.{ask}"


def _use_drive() -> str:
    """Work in a folder on Drive, so that a run with a relative `out=` outlives the session."""
    home, cache = SESSION / "drive/MyDrive/oatlab", SESSION / ".oatlab-cache"
    try:
        importlib.import_module("google.colab.drive").mount(str(SESSION / "drive"))
        home.mkdir(exist_ok=True)
        (home / "downloads").mkdir(exist_ok=True)
    except Exception as error:  # Colab has several kinds, one of them for "No thanks".
        os.chdir(SESSION)
        return f"Drive is not connected ({error}). {LOST} To try again, run this cell again."
    # Only downloads go to Drive. Decoded images are memory-mapped and read at random, which
    # wants a local disk, and they can be made again.
    cache.mkdir(exist_ok=True)
    if not (cache / "data").is_symlink():
        (cache / "data").symlink_to(home / "downloads")
    os.environ["OATLAB_CACHE"] = str(cache)
    os.environ.setdefault("OATLAB_DATA", str(home / "data"))
    os.chdir(home)
    return (
        f"Working in {home}, on your Drive: downloads and saved runs stay there.\n"
        "After a disconnect, choose Runtime > Run all. A saved run goes on from its checkpoint."
    )


def _leave_drive() -> str:
    if os.environ.get("OATLAB_CACHE") == str(SESSION / ".oatlab-cache"):  # Drive was in use.
        del os.environ["OATLAB_CACHE"]
        os.chdir(SESSION)
    return f"Drive is off. {LOST} To keep them, tick USE_DRIVE and run this cell again."
