"""The one seam for speed. Nothing behind it changes a result beyond rounding.

The teaching code asks for a view of the model to attack. A model made only of known layers gets a
faster equivalent; any other model gets itself, in eval mode. Inside `with plain():` every model
does, which is how the tests compare the two paths.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from oatlab.tuning.compilation import compiled, is_compiled
from oatlab.tuning.folding import folded, is_known
from oatlab.tuning.kernels import cpu_dtype
from oatlab.tuning.modes import eval_mode

Network = Callable[[Tensor], Tensor]

_enabled = ContextVar("tuning", default=True)

# glibc hands freed memory back to the system, to be faulted in again at the next step, unless it
# has seen a larger block freed. So show it one, of nearly the largest size that it heeds.
torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")


@contextlib.contextmanager
def plain() -> Iterator[None]:
    """Switch all tuning off."""
    token = _enabled.set(False)
    try:
        yield
    finally:
        _enabled.reset(token)


def enabled() -> bool:
    return _enabled.get()


def memory_format(model: nn.Module) -> torch.memory_format:
    """Channels-last where it is safe: a user's `forward` may call `view`, which it would break."""
    suits = enabled() and is_known(model) and placement(model)[0].type != "mps"
    return torch.channels_last if suits else torch.contiguous_format


def placement(model: nn.Module) -> tuple[torch.device, torch.dtype]:
    """The device and the float type of the images that the model takes."""
    weight = next(model.parameters(), torch.zeros(()))
    return weight.device, weight.dtype


@contextlib.contextmanager
def attack_view(model: nn.Module, batch_statistics: bool = False) -> Iterator[Network]:
    """The model as an attack sees it. Its modes, statistics and gradients are left as they were."""
    if enabled() and not batch_statistics and is_known(model):
        # A GPU gains nothing from the hand-written chains, and a compiler does better alone.
        chains = placement(model)[0].type == "cpu" and not is_compiled(model)
        view = folded(model, memory_format(model), chains and cpu_dtype() != torch.float16)
        yield compiled(view) if is_compiled(model) else view
    else:
        with eval_mode(model, batch_statistics):
            yield model


def rows_to_keep(needed: Tensor) -> Tensor | None:
    """A smaller batch that has every `needed` row, or None to go on with the whole.

    Its size is rounded up to three binary digits. Each new size costs a set of compiled kernels,
    which take time to make and stay in memory.
    """
    count = int(needed.sum())
    grain = 1 << max(0, count.bit_length() - 3)
    size = math.ceil(count / grain) * grain
    if not enabled() or size >= len(needed):
        return None
    return needed.float().argsort(descending=True, stable=True)[:size]


def loss_scale(logits: Tensor) -> float:
    """In fp16 a small input gradient underflows to 0. Scaling it up leaves its sign alone."""
    return 512.0 if logits.dtype == torch.float16 else 1.0
