import pytest
import torch
from pyautoattack import fab_base
from pyautoattack.fab_projections import projection_linf

from oatlab.evaluation.autoattack import project, quick_projection


@pytest.mark.parametrize("distance", [0.01, 1, 30, 3000])  # the farthest planes miss the box
def test_it_is_the_projection_that_autoattack_finds_by_sorting(distance):
    draws = torch.Generator().manual_seed(0)
    points, normals = torch.randn(2, 50, 300, generator=draws, dtype=torch.float32)
    points = (points / 4 + 0.5).clamp(0, 1)
    normals[:, :20] = normals[0] = 0
    offsets = (normals * points).sum(1) + distance * torch.randn(50, generator=draws)
    theirs = projection_linf(points, normals, offsets).nan_to_num(0)
    torch.testing.assert_close(project(points, normals, offsets), theirs, atol=1e-5, rtol=1e-3)


def test_fab_uses_it_inside_the_context_only():
    with quick_projection():
        assert fab_base.projection_linf is project
    assert fab_base.projection_linf is projection_linf
