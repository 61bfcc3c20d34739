"""What surrounds an update: mixed precision, micro-batches and several processes."""

import contextlib
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from oatlab import tuning
from oatlab.messages import UserError
from oatlab.models.weights import snapshot
from oatlab.training import distributed
from oatlab.training.config import Config
from oatlab.training.devices import choose_precision


class Optimiser:
    """SGD that gathers the gradient over a step's micro-batches and processes, then updates."""

    def __init__(self, model: nn.Module, config: Config) -> None:
        self.model, self.accumulate, self.gathered = model, config.accumulate, 0
        self.device, _ = tuning.placement(model)
        self.precision = choose_precision(config.precision, self.device)
        self.sgd = _sgd(model, config, self.device)
        self.scaler = _scaler(self.device) if self.precision == torch.float16 else None
        if config.compile:
            tuning.compile_model(model)
        distributed.copy_rank_0(model.parameters())

    def begin(self, learning_rate: float) -> range:
        """Start a step. Returns the parts of its batch that this process takes."""
        if not self.model.training:
            self.model.train()
        distributed.copy_rank_0(self.model.buffers())  # BatchNorm's running statistics
        self.sgd.param_groups[0]["lr"] = learning_rate
        self.sgd.zero_grad()
        self.gathered = 0
        first = distributed.rank() * self.accumulate
        return range(first, first + self.accumulate)

    def autocast(self, enabled: bool = True) -> contextlib.AbstractContextManager:
        if self.precision is None:
            return contextlib.nullcontext()
        # The cache would hand a weight cast during the attack, with no gradient, to the update.
        return torch.autocast(self.device.type, self.precision, enabled, cache_enabled=False)

    def backward(self, loss: Tensor) -> None:
        """Add one micro-batch's share of the gradient."""
        loss = loss / self.accumulate
        with self.autocast(False):
            (self.scaler.scale(loss) if self.scaler else loss).backward()
        self.gathered += 1

    def step(self) -> None:
        """Update the weights, once the last micro-batch is in."""
        if self.gathered < self.accumulate:
            return
        distributed.average(w.grad for w in self.model.parameters() if w.grad is not None)
        if self.scaler:
            self.scaler.step(self.sgd)
            self.scaler.update()
        else:
            self.sgd.step()

    def state(self) -> dict[str, Any]:
        return {
            "model": snapshot(self.model),
            "momentum": [buffer.to("cpu", copy=True) for buffer in self._momentum()],
            "scaler": self.scaler.state_dict() if self.scaler else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        for buffer, saved in zip(self._momentum(), state["momentum"], strict=True):
            buffer.copy_(saved)
        if self.scaler and state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])

    def _momentum(self) -> list[Tensor]:
        return [state["momentum_buffer"] for state in self.sgd.state.values()]


def _sgd(model: nn.Module, config: Config, device: torch.device) -> torch.optim.SGD:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if not weights:
        raise UserError("The model has no weights to train. Call model.requires_grad_(True).")
    can_fuse = device.type == "cuda" and "fused" in inspect.signature(torch.optim.SGD).parameters
    speed: dict[str, Any] = {"fused": True} if can_fuse else {"foreach": device.type != "mps"}
    optimiser = torch.optim.SGD(
        weights,
        lr=config.learning_rate,
        momentum=config.momentum,
        weight_decay=config.weight_decay,
        nesterov=config.nesterov,
        **(speed if tuning.enabled.get() else {}),
    )
    # Fused SGD leaves these uninitialised if the gradient scaler skips the first step.
    for weight in weights:
        optimiser.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return optimiser


def _scaler(device: torch.device) -> Any:
    if hasattr(torch.amp, "GradScaler"):
        return torch.amp.GradScaler(device.type)
    return torch.cuda.amp.GradScaler()  # torch 2.2
