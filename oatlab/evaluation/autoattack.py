"""AutoAttack (Croce and Hein, 2020), from the `pyautoattack` package."""

import copy
import logging
from typing import Any

import torch
from torch import Tensor, nn

from oatlab import tuning
from oatlab.data import ImageSet
from oatlab.evaluation.batches import batches
from oatlab.messages import UserError, warn
from oatlab.tuning.projection import quick_projection


def library() -> Any:
    try:
        import pyautoattack
    except ImportError as error:
        raise UserError(
            "AutoAttack is an extra. Install it with `python -m pip install pyautoattack==0.2.0`, "
            "or leave aa out of the attacks."
        ) from error
    return pyautoattack


def withstands(
    model: nn.Module,
    images: ImageSet,
    standing: Tensor,
    classes: int,
    eps: float,
    seed: int,
    batch_size: int | None,
) -> Tensor:
    """Which of the `standing` images the standard L∞ ensemble cannot break."""
    if eps == 0 or not standing.any():
        return standing
    attacked = images[standing.nonzero().squeeze(1)]
    assert attacked.labels is not None
    device, _ = tuning.placement(model)
    outcomes = []
    # A frozen copy, because FAB leaves gradients on whatever weights it can reach.
    frozen = copy.deepcopy(model).requires_grad_(False)
    with tuning.attack_view(frozen) as network, quick_projection():
        ensemble = library().AutoAttack(network, device=device, eps=eps, seed=seed)
        ensemble.logger = logging.Logger("auto-attack", logging.ERROR)  # checks.py speaks instead
        ensemble.apgd_targeted.n_target_classes = ensemble.fab.n_target_classes = min(
            9, classes - 1
        )
        if classes < 4:
            ensemble.attacks_to_run.remove("apgd-t")
            warn(
                f"AutoAttack left out APGD-T, whose loss needs 4 classes, not {classes}. "
                "It ran APGD-CE, FAB-T and Square."
            )
        for rows, x in batches(model, attacked, batch_size):
            y = attacked.labels[rows].to(device)
            _, predicted = ensemble.run_standard_evaluation(x.contiguous(), y, batch_size=len(x))
            outcomes.append((predicted == y).cpu())
    return standing.masked_scatter(standing, torch.cat(outcomes))
