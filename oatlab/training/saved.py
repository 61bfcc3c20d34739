"""`Run.load`: a run from its folder, which is only read until there is training to do."""

import copy
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from torch import nn

from oatlab.messages import UserError
from oatlab.training import inputs
from oatlab.training.config import Config
from oatlab.training.folder import read_checkpoint
from oatlab.training.history import History
from oatlab.training.run import Run

# The attributes of a Run that need its data, or the right to write in its folder.
FOR_TRAINING = ("target", "ood", "train_set", "device", "_optimiser", "_validator", "_folder")


class SavedRun(Run):
    """Takes no lock, so a run that another process is training can be looked at."""

    def __init__(self, folder: str | Path, **given: Any) -> None:
        self._path = Path(folder).expanduser().resolve()
        if not (self._path / "checkpoint.pt").is_file():
            raise UserError(
                f"{folder} has no checkpoint.pt. Name the folder that was given as out."
            )
        self._given = {name: part for name, part in given.items() if part is not None}
        self._stored = state = read_checkpoint(self._path / "checkpoint.pt")
        self.identity, self.config = state["identity"], Config(**state["identity"]["config"])
        self.steps_done, self.extended_at = state["steps_done"], state["extended_at"]
        self._alpha, self._gamma = state["alpha"], state["gamma"]
        self._history = History()
        self._history.restore(state["history"])
        self.readings, self.panel = {}, None

    def __getattr__(self, name: str) -> Any:
        if name not in FOR_TRAINING:
            raise AttributeError(f"'Run' object has no attribute {name!r}")
        self._open_for_training()
        return getattr(self, name)

    @cached_property
    def model(self) -> nn.Module:  # type: ignore[override]
        weights = self._stored["learner"]["model"]
        if (own := self._given.get("model")) is None:
            return inputs.stored_network(self.identity, weights)
        model = copy.deepcopy(own) if isinstance(own, nn.Module) else own()
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise UserError(
                f"The weights in {self._path} do not fit this model: {error}"
            ) from error
        return model.eval()

    @property
    def folder(self) -> Path:
        return self._path

    @property
    def _validated(self) -> Any:
        return SimpleNamespace(**self._stored["validation"])

    def _open_for_training(self) -> None:
        """Become an ordinary Run that has resumed from the folder."""
        given, recorded = dict(self._given), self.identity["inputs"]
        names = {"target": [self.identity["target"], self.identity["shape"]]}
        names |= self.identity.get("sources", {})
        needed = [role for role in ("target", "ood", "unlabelled") if recorded[_set_name(role)]]
        needed += [key[4:] for key, value in recorded.items() if key.startswith("own ") and value]
        for part in needed:
            name, shape = names.get(part, ("", []))
            if part not in given and inputs.can_load(name):
                given[part] = inputs.load_at(name, shape)
        if missing := [part for part in needed if part not in given]:
            raise UserError(
                "To go on, this run needs what its folder cannot hold. Pass it as you did before: "
                f"oatlab.Run.load(folder, {', '.join(f'{part}=...' for part in missing)})."
            )
        run = Run(self.config, out=self._path, **given)
        if run.steps_done != self.steps_done:
            raise UserError(
                f"The run in {self._path} has gone on since it was loaded. Load it again."
            )
        run.alpha, run.gamma = self.alpha, self.gamma
        self.__dict__, self.__class__ = vars(run), Run  # type: ignore[assignment]


def _set_name(role: str) -> str:
    return "OOD set" if role == "ood" else f"{role} set"
