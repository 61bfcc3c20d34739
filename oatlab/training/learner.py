"""Line 9 of Algorithm 1: from a batch to an update of the weights."""

import contextlib
import functools
import inspect
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from oatlab import objectives, tuning
from oatlab.messages import UserError, announce
from oatlab.objectives import Batch, Objective
from oatlab.training import distributed
from oatlab.training.batches import part
from oatlab.training.config import Config, training_attack
from oatlab.training.devices import choose_precision
from oatlab.tuning.compilation import compile_model


def objective_of(config: Config) -> Objective:
    methods: dict[str, Objective] = {
        "standard": objectives.standard,
        "pgd": objectives.adversarial,
        "trades": functools.partial(objectives.trades, beta=config.beta),
    }
    return methods[config.method]


class Loss(nn.Module):
    """The objective as a module: DistributedDataParallel expects one forward pass a backward."""

    def __init__(self, model: nn.Module, objective: Objective, config: Config) -> None:
        super().__init__()
        self.model, self.objective, self.attack = model, objective, training_attack(config)
        self.told = False

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and for the plots: that loss, the target part's mean, the OOD part's mean."""
        losses = self.objective(self.model, batch, self.attack)
        count = len(batch.images)
        if not isinstance(losses, Tensor) or losses.shape not in ((count,), ()):
            got = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else repr(losses)
            raise UserError(
                f"An objective must return a tensor of one loss an image, shape ({count},), or "
                f"the whole loss as a single number. This one returned {got}."
            )
        if losses.ndim == 0:
            if batch.sizes[1] and not self.told:
                self.told = True
                announce(
                    "The objective returns one number, so α acts only where it uses batch.alpha. "
                    'To have α applied for you, return one loss an image (reduction="none").'
                )
            return losses, torch.cat([losses.detach()[None], losses.new_full((2,), math.nan)])
        loss = objectives.weigh(losses, batch)
        target, ood, _ = batch.split(losses.detach())
        return loss, torch.stack([loss.detach(), target.mean(), ood.mean()])


class Learner:
    def __init__(self, model: nn.Module, objective: Objective, config: Config) -> None:
        self.model, self.accumulate = model, config.accumulate
        self.device, _ = tuning.placement(model)
        self.precision = choose_precision(config.precision, self.device)
        self.optimiser = _sgd(model, config, self.device)
        self.scaler = _scaler(self.device) if self.precision == torch.float16 else None
        if config.compile:
            compile_model(model)
        self.loss: nn.Module = Loss(model, objective, config)
        if distributed.world_size() > 1:
            self.loss = DistributedDataParallel(self.loss)

    def update(self, batch: Batch, learning_rate: float) -> Tensor:
        """θ ← θ − τ·∇L. Returns the three losses of `Loss`, still on the device."""
        if not self.model.training:
            self.model.train()
        self.optimiser.param_groups[0]["lr"] = learning_rate
        self.optimiser.zero_grad()
        parts = distributed.world_size() * self.accumulate
        records = []
        for micro in range(self.accumulate):
            piece = part(batch, distributed.rank() * self.accumulate + micro, parts)
            with self._sharing_gradients(micro == self.accumulate - 1):
                with self._mixed_precision():
                    loss, record = self.loss(piece)
                loss = loss / self.accumulate
                (self.scaler.scale(loss) if self.scaler else loss).backward()
            records.append(record)
        if self.scaler:
            self.scaler.step(self.optimiser)
            self.scaler.update()
        else:
            self.optimiser.step()
        return distributed.mean(torch.stack(records).mean(0))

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
        return [state["momentum_buffer"] for state in self.optimiser.state.values()]

    def _mixed_precision(self) -> contextlib.AbstractContextManager:
        if self.precision is None:
            return contextlib.nullcontext()
        # The cache would hand a weight cast during the attack, with no gradient, to the update.
        return torch.autocast(self.device.type, self.precision, cache_enabled=False)

    def _sharing_gradients(self, now: bool) -> contextlib.AbstractContextManager:
        if isinstance(self.loss, DistributedDataParallel) and not now:
            return self.loss.no_sync()
        return contextlib.nullcontext()


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    """A plain copy of the weights, on the CPU."""
    return {
        name: value.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, value in model.state_dict().items()
    }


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
        **(speed if tuning.enabled() else {}),
    )
    # Fused SGD leaves these uninitialised if the gradient scaler skips the first step.
    for weight in weights:
        optimiser.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return optimiser


def _scaler(device: torch.device) -> Any:
    if hasattr(torch.amp, "GradScaler"):
        return torch.amp.GradScaler(device.type)
    return torch.cuda.amp.GradScaler()  # torch 2.2
