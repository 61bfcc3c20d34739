"""Borrowing a model in eval mode, and handing it back as it was."""

import contextlib
from collections.abc import Iterator

from torch import nn

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


@contextlib.contextmanager
def eval_mode(model: nn.Module, batch_statistics: bool = False) -> Iterator[None]:
    """With `batch_statistics`, BatchNorm normalises by the batch but records nothing from it."""
    modes = {layer: layer.training for layer in model.modules()}
    norms = [
        layer
        for layer in modes
        if batch_statistics and isinstance(layer, _BATCH_NORMS) and layer.track_running_stats
    ]
    model.eval()
    for norm in norms:
        norm.training, norm.track_running_stats = modes[norm], False
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode
        for norm in norms:
            norm.track_running_stats = True
