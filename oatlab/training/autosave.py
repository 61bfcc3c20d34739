"""A checkpoint for a notebook's run that has no folder, so that a disconnect costs little.

A handout switches this on where it has Google Drive, by naming a folder in OATLAB_AUTOSAVE. A run
resumes only the first time that a session makes it: running its cell again starts it afresh.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

from oatlab.messages import UserError, announce
from oatlab.training.config import Config, without_hardware
from oatlab.training.folder import CHECKPOINT_FORMAT, folder_name, read_checkpoint, write_tensors

SECONDS = 20  # between the checkpoints of an unfinished run, at least

_newest: dict[Path, int] = {}  # how many times this session has made each run


class Autosave:
    def __init__(self, folder: Path, identity: dict[str, Any], cells: list[str]) -> None:
        """`cells` are the sources of those run so far. The last one is making the run."""
        config = without_hardware(Config(**identity["config"]))
        name = folder_name([config.method], (config, identity["inputs"], cells[-1]))
        self.file, self.identity = folder / name / "checkpoint.pt", identity
        self.cells = {folder_name([], cell) for cell in cells}
        self._number = _newest[self.file] = _newest.get(self.file, 0) + 1
        self._saved_at = time.monotonic()

    def open(self) -> dict[str, Any] | None:
        """The state that an earlier session left, if it is certainly this run's."""
        if self._number > 1 or not self.file.exists():
            return None
        try:
            state = read_checkpoint(self.file, resuming=True)
        except UserError:
            return None
        # A user's own function is known only by its name, and any cell may have changed it.
        own = any(part for name, part in self.identity["inputs"].items() if name.startswith("own "))
        if state["extended_at"] or (own and not self.cells <= set(state["cells"])):
            return None
        announce(
            f"Going on from step {state['steps_done']:,} of an earlier session. "
            "To start from step 0, run this cell again."
        )
        return state

    def save(self, state: dict[str, Any]) -> None:
        finished = state["steps_done"] == self.identity["config"]["steps"]
        due = finished or time.monotonic() >= self._saved_at + SECONDS
        if due and _newest[self.file] == self._number:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            about = {"format": CHECKPOINT_FORMAT, "identity": self.identity}
            write_tensors(self.file, {**about, "cells": sorted(self.cells), **state})
            self._saved_at = time.monotonic()


def autosave_for(identity: dict[str, Any]) -> Autosave | None:
    folder, ipython = os.environ.get("OATLAB_AUTOSAVE"), sys.modules.get("IPython")
    shell = ipython.get_ipython() if folder and ipython else None
    if not folder or shell is None:
        return None
    return Autosave(Path(folder), identity, shell.history_manager.input_hist_raw)
