"""Results that take a pass over a set's pixels, such as its hashes, computed only once."""

import contextlib
import hashlib
from collections.abc import Callable

import numpy as np

from oatlab.data.folders import cache_folder
from oatlab.files import atomic_write
from oatlab.messages import UserError

VERSION = 1  # raise this when a remembered function would give another result
_ON_DISK_ABOVE = 16 * 2**20  # bytes of pixels; a smaller job is quick to repeat
_MOST_IN_MEMORY = 64  # results
_recent: dict[str, np.ndarray] = {}


def remembered(key: tuple, compute: Callable[[], np.ndarray], nbytes: int) -> np.ndarray:
    """The result of `compute`, which reads `nbytes` of pixels and depends only on `key`."""
    name = hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
    result = _recent.pop(name, None)
    if result is None:
        result = _from_disk(name, compute) if nbytes > _ON_DISK_ABOVE else compute()
    _recent[name] = result
    if len(_recent) > _MOST_IN_MEMORY:
        del _recent[next(iter(_recent))]
    return result


def _from_disk(name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    path = cache_folder() / f"hashes-v{VERSION}" / f"{name}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(path)
    result = compute()
    with contextlib.suppress(OSError, UserError):  # a read-only cache costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            np.save(file, result)
    return result
