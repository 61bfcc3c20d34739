"""The simulated GPU refuses what a real one refuses, and the kit's networks do run on it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import second_device
import tiny
import torch

TESTS = Path(__file__).resolve().parents[1]


@pytest.mark.slow
def test_the_simulated_device():
    """A device cannot be taken out of torch again, so the checks below get a process."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS.parent), str(TESTS)])}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


def check_refusals(device):
    here, there = torch.ones(3), torch.ones(3, device=device)
    refused = [
        ("same device", lambda: here + there),
        ("same device", lambda: torch.cat([there, here])),
        ("same device", lambda: here[there.long()]),
        ("same device", lambda: torch.nn.Linear(3, 2)(there)),
        ("same device", lambda: torch.nn.Linear(3, 2).to(device)(here)),
        ("NumPy", there.numpy),
        ("NumPy", lambda: np.asarray(there)),
        ("float64", there.double),
        ("float64", lambda: torch.from_numpy(np.ones(3)).to(device)),
        ("float64", lambda: there.sum(dtype=torch.float64)),
        ("generator", lambda: torch.rand(3, device=device, generator=torch.Generator())),
    ]
    for cause, mistake in refused:
        with pytest.raises((RuntimeError, TypeError), match=cause):
            mistake()
    # A real GPU takes scalars and indices from the CPU.
    assert (there * here.sum())[here.long()].cpu().double().numpy().tolist() == [3, 3, 3]


def check_training(device):
    def trained(name):
        run = tiny.run(device=name, precision="fp32").train(progress=False)
        return run.model.state_dict()

    on_cpu = trained("cpu")
    assert second_device.calls["convolution"] == 0
    on_device = trained("auto")
    assert second_device.calls["convolution"] > 0
    assert second_device.calls["convolution_backward"] > 0
    assert {value.device for value in on_device.values()} == {device}
    copied = {name: value.cpu() for name, value in on_device.items()}
    torch.testing.assert_close(copied, on_cpu, rtol=1e-3, atol=1e-4)


if __name__ == "__main__":
    simulated = second_device.install()
    check_refusals(simulated)
    check_training(simulated)
