"""Randomness that depends only on a key such as (seed, purpose, step), and on no earlier draw."""

import contextlib
import hashlib
import random
from collections.abc import Iterator

import numpy as np
import torch

CPU = torch.device("cpu")


def derive(*key: int | str) -> int:
    digest = hashlib.blake2b("/".join(map(str, key)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def generator(*key: int | str, device: torch.device = CPU) -> torch.Generator:
    # MPS draws on the CPU: the MPS generator lacks some distributions in older torch.
    return torch.Generator(device if device.type == "cuda" else CPU).manual_seed(derive(*key))


@contextlib.contextmanager
def seeded(*key: int | str, device: torch.device = CPU) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, then put them back.

    Weight initialisation, dropout and a user's objective or augmentation draw from them.
    """
    generators = [torch.default_generator]
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        generators.append(torch.cuda.default_generators[index])
    seed = derive(*key)
    with contextlib.ExitStack() as restore:
        restore.callback(np.random.set_state, np.random.get_state())
        np.random.seed(seed % 2**32)
        restore.callback(random.setstate, random.getstate())
        random.seed(seed)
        for each in generators:
            restore.callback(each.set_state, each.get_state())
            each.manual_seed(seed)
        if device.type == "mps":
            restore.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            torch.mps.manual_seed(seed)
        yield
