"""A run on disk. No other module knows its files, Google Drive, or how old formats are read."""

import contextlib
import dataclasses
import json
import os
import shutil
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import torch

from oatlab.evaluation import threats
from oatlab.files import atomic_write, write_text
from oatlab.messages import UserError, warn
from oatlab.models.weights import read_tensors
from oatlab.training.config import Config
from oatlab.training.description import START, Description, Reference, folder_name

CHECKPOINT_FORMAT, RESULT_FORMAT = 3, 2
CHECKPOINT, SPARE, LAST, BEST = "checkpoint.pt", "checkpoint-spare.pt", "model.pt", "best.pt"
SECONDS = 20  # between the checkpoints of an unfinished run, at least
DRIVE_BYTES_A_SECOND = 500_000  # of checkpoints, on average and at most

# A notebook cell that is run again makes a second Run on the same folder, which takes over.
_writers: "weakref.WeakValueDictionary[Path, RunFolder]" = weakref.WeakValueDictionary()
_locks: "weakref.WeakValueDictionary[Path, Any]" = weakref.WeakValueDictionary()
_autosaved: set[Path] = set()  # the folders that this process has opened


@dataclass(frozen=True)
class Checkpoint:
    description: Description
    state: dict[str, Any]
    file: Path | None = None  # that it was read from
    modified: int = 0  # that file's time, then

    def resumed_as(self, wanted: Description) -> "Checkpoint":
        """This checkpoint as the start of the run `wanted`, or an error that names what differs."""
        stored, state = _matched(self.description, wanted), self.state
        start = wanted.inputs.get(START)
        if start and START in stored.inputs and start.fingerprint == state.get("end point"):
            # The cell was run again with the model that it had already trained in place.
            wanted = dataclasses.replace(
                wanted, inputs={**wanted.inputs, START: stored.inputs[START]}
            )
        if stored.config.steps == state["steps_done"] < (wanted.config.steps or 0):  # more steps
            stored = stored.with_steps(wanted.config.steps)
            state = {**state, "extended_at": [*state["extended_at"], state["steps_done"]]}
        if differences := stored.differences(wanted):
            raise UserError(
                f"{self.file and self.file.parent} holds a different run: {'; '.join(differences)}."
                " Restore that to resume it, or choose another folder."
            )
        return dataclasses.replace(self, description=wanted, state=state)


def read(folder: str | Path) -> Checkpoint | None:
    """The run in `folder`, or None if it has none. This writes nothing and takes no lock."""
    folder = Path(folder).expanduser().resolve()
    spare = folder / SPARE
    if spare.exists() and spare.stat().st_size:  # It is written first, so it is never the older.
        with contextlib.suppress(UserError):
            return _read_checkpoint(spare)
    if (folder / CHECKPOINT).exists():
        return _read_checkpoint(folder / CHECKPOINT)
    result = next(results(folder), None)
    if result is None or not (folder / LAST).exists():
        return None
    # Without its checkpoint a finished run can still be tested, though not trained on.
    state = {"steps_done": result["step"], "extended_at": [], "validation": {}}
    state["learner"] = {"model": read_tensors(folder / LAST)}
    if (folder / BEST).exists():
        best = {"step": result["best_step"], "model": read_tensors(folder / BEST)}
        state["validation"]["best"] = best
    return Checkpoint(Description.from_dict(result), state, folder / LAST)


def find(parent: Path, describe: Callable[[bool], Description], name: str | None = None) -> Path:
    """The folder under `parent` that holds this run, or else a free one for it.

    `describe` is given `Description.released`. A free folder is called `name` if that is not taken.
    """
    wanted = describe(False)
    own = parent / (f"{name}_{wanted.digest}" if name else wanted.folder_name)
    if own.exists():
        return own
    # Releases up to 0.2.0 ended a folder's name with six digits of another hash.
    pattern = f"*_{wanted.config.method}_seed{wanted.config.seed}_??????"
    for folder in [parent / name] if name else sorted(parent.glob(pattern)):
        with contextlib.suppress(UserError):
            if (stored := _description_in(folder)) is None:
                if name:
                    return folder
            elif not _matched(stored, now := describe(stored.released)).differences(now):
                return folder
    return own


class RunFolder:
    """Writes one run's checkpoints, so that a crash at any moment leaves a complete one."""

    def __init__(self, path: str | Path, stored: Checkpoint | None) -> None:
        self.path = Path(path).expanduser().resolve()
        self.on_drive = bool({"MyDrive", "Shareddrives"} & set(self.path.parts))
        self._source = (stored.file, stored.modified) if stored else (None, 0)
        self._spare_is_newer = self._source[0] == self.path / SPARE
        self._taken, self._lock = False, None
        self._saved_at, self._save_seconds = time.monotonic(), 0.0

    def take(self) -> None:
        """Become the folder's only writer, unless this already was."""
        if self._taken:
            return
        file, modified = self._source
        has_results = any((self.path / name).exists() for name in (LAST, BEST, "result.json"))
        if has_results and (file is None or file.name == LAST):
            raise UserError(
                f"{self.path} holds a model or a result but no checkpoint, and training would "
                "overwrite it. Choose another folder."
            )
        self._lock = _lock(self.path)
        if file and file.stat().st_mtime_ns != modified:
            raise UserError(f"The run in {self.path} has gone on since it was read. Open it again.")
        for leftover in self.path.glob(".*.partial"):
            leftover.unlink()
        _writers[self.path], self._taken = self, True

    def is_due(self, weight_bytes: int) -> bool:
        """A large checkpoint is saved less often: saving takes a twentieth of the time at most."""
        upload = 3 * weight_bytes / DRIVE_BYTES_A_SECOND if self.on_drive else 0
        return time.monotonic() - self._saved_at >= max(SECONDS, 20 * self._save_seconds, upload)

    def lacks_weights(self) -> bool:
        return not ((self.path / LAST).exists() and (self.path / BEST).exists())

    def save(self, checkpoint: Checkpoint) -> None:
        """Write checkpoint.pt; for a finished run, model.pt and best.pt too."""
        self.take()
        if _writers.get(self.path) is not self:
            raise UserError(f"A newer Run has taken over {self.path}. Go on with that one.")
        state, description, began = checkpoint.state, checkpoint.description, time.monotonic()
        content = {"format": CHECKPOINT_FORMAT, "description": description.as_dict(), **state}
        weights = {}
        if state["steps_done"] == description.config.steps:
            best = state["validation"]["best"] or state["learner"]
            weights = {LAST: state["learner"]["model"], BEST: best["model"]}
        try:
            (self._write_in_place if self.on_drive else self._write_atomically)(content, weights)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as either
            raise UserError(
                f"Could not write in {self.path}; the disk may be full, or another program may "
                f"have a file open. The last checkpoint is intact: fix that and go on. ({error})"
            ) from error
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - began

    def _write_atomically(self, content: dict[str, Any], weights: dict[str, Any]) -> None:
        for name, tensors in {CHECKPOINT: content, **weights}.items():
            with atomic_write(self.path / name) as file:
                torch.save(tensors, file)
        (self.path / SPARE).unlink(missing_ok=True)  # of a folder that was copied from Drive

    def _write_in_place(self, content: dict[str, Any], weights: dict[str, Any]) -> None:
        """Drive keeps a replaced or deleted file in its bin, where it fills the quota.

        So files are overwritten, the spare first: at any moment one of the two is complete.
        """
        if self._spare_is_newer:  # checkpoint.pt may have been cut short
            shutil.copyfile(self.path / SPARE, self.path / CHECKPOINT)
        main = _with_weights(content, None, None) if weights else content
        for name, tensors in {SPARE: content, **weights, CHECKPOINT: main}.items():
            self._spare_is_newer = name != SPARE
            with (self.path / name).open("wb") as file:
                torch.save(tensors, file)
                file.flush()
                os.fsync(file.fileno())
        self._spare_is_newer = False
        if weights:
            os.truncate(self.path / SPARE, 0)


class Autosave(RunFolder):
    """Where a handout keeps a run that has no folder: under OATLAB_AUTOSAVE, on Google Drive."""

    @classmethod
    def open(cls, wanted: Description) -> tuple["Autosave | None", Checkpoint | None]:
        """A run resumes the first time that a session makes it. Making it again starts afresh."""
        parent, ipython = os.environ.get("OATLAB_AUTOSAVE"), sys.modules.get("IPython")
        shell = ipython.get_ipython() if parent and ipython else None
        if not parent or shell is None:
            return None, None
        cell = shell.history_manager.input_hist_raw[-1]  # Two cells may steer equal runs apart.
        path = Path(parent, folder_name([wanted.config.method], (wanted.digest, cell))).resolve()
        stored = None
        with contextlib.suppress(UserError):
            if path not in _autosaved and (found := read(path)):
                stored = found.resumed_as(wanted)
        _autosaved.add(path)
        folder = _writers[path] = cls(path, stored)
        return folder, stored

    def take(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def save(self, checkpoint: Checkpoint) -> None:
        if _writers.get(self.path) is self:
            super().save(checkpoint)


def results(folder: Path) -> Iterator[dict[str, Any]]:
    """The results of the tests that the run in `folder` has had, in today's format."""
    for file in sorted(folder.glob("result*.json")):
        try:
            result = json.loads(file.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise UserError(f"{file} is damaged ({error}). Delete it, and test again.") from error
        if check_format(file, result, RESULT_FORMAT) == 1:
            test = {"norm": "linf", **result["test"]}
            threat = threats.describe(test["eps"]) if test["attacks"] else None
            result |= {
                **_migrated(result).as_dict(),
                "test": test,
                "threat": threat,
                "weights": None,
            }
        yield result


def write_result(folder: Path, name: str, result: dict[str, Any]) -> None:
    write_text(folder / name, json.dumps(result, indent=2) + "\n")


def check_format(file: Path, content: Any, newest: int) -> int:
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{file} was not written by oatlab. Choose another folder.")
    if version > newest:
        raise UserError(f"{file} has format {version}, from a newer oatlab. Update the kit.")
    return version


def _read_checkpoint(file: Path) -> Checkpoint:
    advice = "Nothing was changed. Restore it from a copy, or start again in another folder."
    if file.with_name(LAST).exists():
        advice += " The run's last and best weights are also in model.pt and best.pt, beside it."
    modified, state = file.stat().st_mtime_ns, read_tensors(file, advice)
    if check_format(file, state, CHECKPOINT_FORMAT) < 3:
        description = _migrated(state.pop("identity"), state["learner"]["model"])
        by_name = [name for name, each in description.inputs.items() if not each.fingerprint]
        if by_name:
            state["doubts"] = [
                f"This run was stored with only the name of its {', '.join(by_name)}."
                " If you have edited that since, train in another folder."
            ]
    else:
        description = Description.from_dict(state.pop("description"))
    if state["learner"]["model"] is None:  # A finished run on Drive keeps each weight once.
        last, best = (read_tensors(file.with_name(name)) for name in (LAST, BEST))
        state = _with_weights(state, last, best)
    del state["format"]
    return Checkpoint(description, {"extended_at": [], **state}, file, modified)


def _with_weights(state: dict[str, Any], last: Any, best: Any) -> dict[str, Any]:
    validation = state["validation"]
    chosen = validation["best"] and {**validation["best"], "model": best}
    learner = {**state["learner"], "model": last}
    return {**state, "learner": learner, "validation": {**validation, "best": chosen}}


def _description_in(folder: Path) -> Description | None:
    if result := next(results(folder), None):  # It is far quicker to read than a checkpoint.
        return Description.from_dict(result)
    stored = read(folder)
    return stored.description if stored else None


def _migrated(identity: dict[str, Any], weights: dict[str, Any] | None = None) -> Description:
    """From checkpoint formats 1 and 2, and result format 1. They knew a user's part by its name."""
    sources = {"target": (identity["target"], identity["shape"]), **identity.get("sources", {})}
    inputs = {}
    for key, text in identity["inputs"].items():
        if text and key.startswith("own "):
            inputs[key.removeprefix("own ")] = Reference(text, "")
        elif text:  # such as "OOD set": "144 images (3e3e3b44ce8e1d68)"
            name, (summary, _, digits) = key.split()[0].lower(), text.partition(" (")
            inputs[name] = Reference(summary, digits.rstrip(")"), *sources.get(name, ("", ())))
    config = Config(**{"mirror": "augment" not in inputs, **identity["config"]})
    unnamed = range(len((weights or {}).get("classifier.weight", ())))  # Format 1 had no names.
    classes = tuple(identity.get("classes") or map(str, unnamed))
    return Description(config, inputs, classes, identity.get("pretrained"), released=True)


def _matched(stored: Description, wanted: Description) -> Description:
    """`stored`, with today's references wherever they agree with what an old format recorded."""
    inputs = dict(stored.inputs)
    for name in inputs.keys() & wanted.inputs.keys():
        was, now = inputs[name], wanted.inputs[name]
        if (was.summary, was.fingerprint) == (now.summary, now.sampled_fingerprint):
            inputs[name] = now
    if "model" in inputs and START in wanted.inputs:
        inputs.setdefault(START, wanted.inputs[START])
    return dataclasses.replace(stored, inputs=inputs, classes=stored.classes or wanted.classes)


def _lock(folder: Path) -> Any:
    """The system drops this lock when its process dies, and Python when no Run refers to it."""
    if (held := _locks.get(folder)) and (folder / ".lock").exists():
        return held
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock", thread_local=False)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(
            f"Another process is writing the run in {folder}. Stop it (or its notebook's kernel), "
            "or choose another folder."
        ) from None
    except NotImplementedError:
        warn(f"{folder} is on a file system without locks. Do not start this run twice.")
        return None
    except OSError as error:
        raise UserError(
            f"Cannot write a run to {folder} ({error.strerror}). Choose another folder."
        ) from error
    _locks[folder] = lock
    return lock
