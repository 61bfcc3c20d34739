"""The record of every step, kept without making a GPU wait."""

import math

import torch
from torch import Tensor

SETTINGS = ("step", "alpha", "gamma", "learning_rate")
LOSSES = ("loss", "target_loss", "ood_loss")


class History:
    def __init__(self, state: dict[str, Tensor] | None = None) -> None:
        state = state or {name: torch.empty(0) for name in SETTINGS + LOSSES}
        self._columns: dict[str, list[float]] = {name: it.tolist() for name, it in state.items()}
        self._columns["step"] = state["step"].long().tolist()
        self._waiting: list[Tensor] = []
        self.diverged_at: int | None = None

    def add(self, step: int, alpha: float, gamma: float, rate: float, losses: Tensor) -> None:
        for name, value in zip(SETTINGS, (step, alpha, gamma, rate), strict=True):
            self._columns[name].append(value)
        self._waiting.append(losses)
        # Reading a number from a GPU stalls it, so its losses are fetched fifty at a time.
        if losses.device.type == "cpu" or len(self._waiting) == 50:
            self.columns()

    def columns(self) -> dict[str, list[float]]:
        rows = torch.stack(self._waiting).tolist() if self._waiting else []
        self._waiting = []
        for row in rows:
            for name, value in zip(LOSSES, row, strict=True):
                self._columns[name].append(value)
            if self.diverged_at is None and not math.isfinite(row[0]):
                self.diverged_at = len(self._columns["loss"])
        return self._columns

    def state(self) -> dict[str, Tensor]:
        columns = self.columns().items()
        return {name: torch.tensor(values, dtype=torch.float64) for name, values in columns}
