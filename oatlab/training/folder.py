"""A run's folder: one writer, and checkpoints that a crash cannot damage."""

import hashlib
import json
import os
import re
import shutil
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import filelock
import torch

from oatlab.files import atomic_write
from oatlab.messages import UserError, warn
from oatlab.models.weights import read_tensors
from oatlab.training.config import FREE_ON_RESUME, Config

CHECKPOINT_FORMAT = 2  # 1 had no optimiser, attack or augmentation of the user's, and no extensions
SPARE = "checkpoint-spare.pt"

# A notebook cell that is run again makes a second Run on the same folder. It takes over.
_writers: "weakref.WeakValueDictionary[Path, RunFolder]" = weakref.WeakValueDictionary()
_locks: "weakref.WeakValueDictionary[Path, filelock.BaseFileLock]" = weakref.WeakValueDictionary()


class RunFolder:
    def __init__(self, path: str | Path, identity: dict[str, Any]) -> None:
        """`identity` holds the settings and data fingerprints that a resumed run must share."""
        self.path, self.identity = Path(path).expanduser().resolve(), identity
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = _acquire(self.path)
        except OSError as error:
            raise UserError(
                f"Cannot write a run to {path} ({error.strerror}). Choose another folder."
            ) from error

    def open(self) -> dict[str, Any] | None:
        """Become the folder's writer, and return its checkpoint if it has one."""
        file = self.path / "checkpoint.pt"
        state = read_checkpoint(file, resuming=True) if file.exists() else None
        if state is not None:
            stored, steps = state["identity"], self.identity["config"]["steps"]
            if state["steps_done"] == stored["config"]["steps"] < (steps or 0):  # given more steps
                stored["config"]["steps"] = steps
                state["extended_at"].append(state["steps_done"])
            check_same_run(self.path, stored, self.identity)
        elif any((self.path / name).exists() for name in ("model.pt", "best.pt", "result.json")):
            raise UserError(
                f"{self.path} holds a model or a result but no checkpoint, and a new run would "
                "overwrite it. Choose another folder."
            )
        for leftover in self.path.glob(".*.partial"):
            leftover.unlink()
        _writers[self.path] = self
        return state

    def save(self, state: dict[str, Any]) -> None:
        self.write(
            "checkpoint.pt", {"format": CHECKPOINT_FORMAT, "identity": self.identity, **state}
        )

    def write(self, name: str, content: dict[str, Any]) -> None:
        if _writers.get(self.path) is not self:
            raise UserError(f"A newer Run has taken over {self.path}. Go on with that one.")
        write_tensors(self.path / name, content)


def write_tensors(path: Path, content: dict[str, Any]) -> None:
    try:
        if not {"MyDrive", "Shareddrives"} & set(path.parts):
            with atomic_write(path) as file:
                torch.save(content, file)
            return
        # Google Drive keeps a replaced file in its bin, where it fills the quota. So there a file
        # is overwritten, and a checkpoint is written twice: one of the two is always whole.
        for copy in [path.with_name(SPARE), path] if path.name == "checkpoint.pt" else [path]:
            with copy.open("wb") as file:
                torch.save(content, file)
                file.flush()
                os.fsync(file.fileno())
    except (OSError, RuntimeError) as error:  # torch reports a failed write as either
        raise UserError(
            f"Could not write {path}; the disk may be full, or another program may have the file "
            f"open. The last checkpoint is whole: mend that and go on. ({error})"
        ) from error


def folder_name(words: Iterable[str], key: object) -> str:
    """A name that is legal on every system: the words to be read, and a hash of `key` to differ."""
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:6]
    return "_".join([*(re.sub(r"\W+", "-", word)[-24:].strip("-") for word in words), digest])


def read_checkpoint(file: Path, resuming: bool = False) -> dict[str, Any]:
    advice = "Nothing was changed. Restore it from a copy, or start again in another folder."
    if file.with_name("model.pt").exists():
        advice += " The run's last and best weights are also in model.pt and best.pt, beside it."
    try:
        state = read_tensors(file, advice, own=resuming)
    except UserError:
        if not (spare := file.with_name(SPARE)).exists():
            raise
        state = read_tensors(spare, advice, own=resuming)
        if resuming:  # The next save overwrites the spare first.
            shutil.copyfile(spare, file)
    check_format(file, state, CHECKPOINT_FORMAT)
    return {"extended_at": [], **state}


def check_format(file: Path, content: Any, newest: int) -> None:
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{file} was not written by oatlab. Choose another folder.")
    if version > newest:
        raise UserError(f"{file} has format {version}, from a newer oatlab. Update the kit.")


def check_same_run(path: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    # Config fills in any setting that was added after the run was stored.
    was, now = Config(**stored["config"]), Config(**wanted["config"])
    differences = [
        f"{name} was {json.dumps(getattr(was, name))} and is now {json.dumps(getattr(now, name))}"
        for name in vars(now)
        if name not in FREE_ON_RESUME and getattr(was, name) != getattr(now, name)
    ]
    for name, value in wanted["inputs"].items():
        if (before := stored["inputs"].get(name)) != value:
            differences.append(
                f"the {name} was {before or 'absent'} and is now {value or 'absent'}"
            )
    if differences:
        raise UserError(
            f"{path} holds a different run: {'; '.join(differences)}. Restore that to resume it, "
            "or choose another folder."
        )


def _acquire(path: Path) -> filelock.BaseFileLock | None:
    """The system drops this lock when its process dies, and Python when no Run refers to it."""
    if (held := _locks.get(path)) and (path / ".lock").exists():
        return held
    lock = filelock.FileLock(path / ".lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(
            f"Another process is writing the run in {path}. Stop it (or its notebook's kernel), or "
            "choose another folder."
        ) from None
    except NotImplementedError:
        warn(f"{path} is on a file system without locks. Do not start this run twice.")
        return None
    _locks[path] = lock
    return lock
