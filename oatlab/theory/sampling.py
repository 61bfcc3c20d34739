"""Monte Carlo means with standard errors, in a fixed amount of memory."""

from collections.abc import Callable, Sequence

import numpy as np

from oatlab.messages import UserError
from oatlab.theory import checks
from oatlab.theory.gaussian import Array

_CHUNK_SIZE = 250_000
_MAX_FEATURES = 5_000_001  # a sample cannot be split, and a few copies of one must fit in memory


def estimate(
    draw: Callable[[np.random.Generator, int], Sequence[Array]], n: int, seed: int, features: int
) -> tuple[list[float], list[float]]:
    """The mean and standard error of each quantity; `draw(rng, size)` gives `size` of each."""
    n = checks.integer("n (the number of samples)", n, 2)
    seed = checks.integer("seed", seed, 0, 2**64)
    if features > _MAX_FEATURES:
        raise UserError(
            f"A simulation draws every feature, so d can be {_MAX_FEATURES - 1:,} at most. "
            "Lower d, or use .exact(), which takes any d."
        )
    rng = np.random.default_rng(seed)
    chunk = max(1, _CHUNK_SIZE // features)
    mean = squares = np.zeros(1)
    for done in range(0, n, chunk):
        size = min(chunk, n - done)
        values = np.array(draw(rng, size), dtype=float)
        # Merging centred sums keeps a small variance that E[x²] − E[x]² would round away.
        gap = values.mean(axis=1) - mean
        squares = squares + size * values.var(axis=1) + gap**2 * done * size / (done + size)
        mean = mean + gap * size / (done + size)
    return mean.tolist(), np.sqrt(squares / (n - 1) / n).tolist()
