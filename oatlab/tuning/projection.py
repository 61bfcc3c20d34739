"""FAB's projection without a sort. On a small network, that sort is most of AutoAttack's time."""

import contextlib
from collections.abc import Iterator
from importlib import import_module

import torch
from torch import Tensor

from oatlab import tuning


def project(points: Tensor, normals: Tensor, offsets: Tensor) -> Tensor:
    """For each row, the move of least L∞ norm onto the plane w·x = b that stays inside [0, 1].

    Each pixel moves by the same λ, or as far as it has room. What that gains, Σ|w|·min(λ, room), is
    concave and piecewise linear in λ, so Newton's method from 0 ends on the root in a few steps.
    """
    gap = (normals * points).sum(1) - offsets
    direction = normals.sign() * -gap.sign()[:, None]
    room = (direction + 1) / 2 - direction * points
    weights, gap = normals.abs(), gap.abs()
    reach = torch.zeros_like(gap)
    for _ in range(points.shape[1]):
        short = gap - (weights * room.minimum(reach[:, None])).sum(1)
        slope = (weights * (room - reach[:, None]).sign_().relu_()).sum(1)
        step = (short / slope).nan_to_num(0, 0, 0).clamp(min=0)  # no slope: no pixel has room
        reach += step
        if (step <= 1e-5 * reach).all():
            break
    return direction * room.minimum(reach[:, None])


@contextlib.contextmanager
def quick_projection() -> Iterator[None]:
    """Inside, `pyautoattack` uses `project`, if it is laid out as the pinned version is."""
    fab = vars(import_module("pyautoattack")).get("fab_base")
    if not tuning.enabled() or fab is None or not hasattr(fab, "projection_linf"):
        yield
        return
    theirs, fab.projection_linf = fab.projection_linf, project
    try:
        yield
    finally:
        fab.projection_linf = theirs
