"""The simulated GPU objects to what a real one refuses, and to nothing else."""

import numpy as np
import pytest
import torch

from oatlab.exercises.gpu import SimulatedGpu, is_on_gpu, on_gpu

ALLOWED = [
    lambda x: x + torch.tensor(1.0),
    lambda x: x + torch.ones(3, device=x.device),
    lambda x: x + torch.ones(3).to(x),
    lambda x: x + torch.ones_like(x) + x.new_ones(3),
    lambda x: x[torch.arange(2)],
    lambda x: x.cpu().double().numpy(),
    lambda x: x.to("cpu") + torch.ones(3),
    lambda x: x.tolist(),
]
REFUSED = [
    lambda x: x + torch.ones(3),
    lambda x: x + x.cpu(),
    lambda x: x.sum() * torch.ones(3),
    lambda x: torch.cat([x, torch.ones(3)]),
    lambda x: x.clamp(min=torch.zeros(3)),
    lambda x: torch.eye(3)[x.long()],
    lambda x: x.numpy(),
    np.asarray,
]


def faults(operation):
    with SimulatedGpu() as gpu:
        operation(on_gpu(torch.ones(3)))
    return gpu.faults


def test_it_tells_allowed_from_refused():
    assert not any(map(faults, ALLOWED))
    assert all(map(faults, [*REFUSED, lambda x: x.double()]))


def test_moving_a_tensor_leaves_the_original_where_it_was():
    here, there = torch.ones(3), on_gpu(torch.ones(3))
    with SimulatedGpu():
        moved, back = here.to(there.device), there.cpu()
        assert there.to(there.device) is there
    assert [is_on_gpu(it) for it in (here, moved, there, back)] == [False, True, True, False]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_real_gpu_agrees():
    for operation in ALLOWED:
        operation(torch.ones(3, device="cuda"))
    for operation in REFUSED:
        with pytest.raises((RuntimeError, TypeError)):
            operation(torch.ones(3, device="cuda"))
