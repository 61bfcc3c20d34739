"""A seeded run ends at the weights that release 0.1.0 gave it."""

import numpy as np
import pytest

from released import inputs

pytestmark = [
    pytest.mark.filterwarnings("ignore::oatlab.messages.OatlabWarning"),
    pytest.mark.parametrize("with_ood", [False, True], ids=["baseline", "OAT"]),
]


def released(method, with_ood, kind):
    with np.load(inputs.STORED / "weights.npz") as stored:
        return stored[f"{method} {with_ood} {kind}"]


@pytest.mark.parametrize("method", inputs.METHODS)
def test_in_float64_every_weight_is_the_same(method, with_ood):
    run = inputs.seeded_run(method, with_ood, inputs.double_network()).train(progress=False)
    wanted = released(method, with_ood, "float64")
    np.testing.assert_allclose(inputs.flat(run.model), wanted, rtol=1e-6, atol=1e-6)


# TRADES' attack starts where its gradient is all but 0, so in float32 rounding picks its signs:
# the release itself ends elsewhere on another CPU.
@pytest.mark.parametrize("method", [name for name in inputs.METHODS if name != "trades"])
def test_in_float32_the_kits_own_network_ends_at_the_same_place(method, with_ood):
    """Another CPU may round a pixel's gradient to the other sign, so this goes by the distance."""
    run, wanted = inputs.seeded_run(method, with_ood), released(method, with_ood, "float32")
    travelled = np.linalg.norm(wanted - inputs.flat(run.model))
    apart = np.linalg.norm(wanted - inputs.flat(run.train(progress=False).model))
    assert apart < 0.002 * travelled


@pytest.fixture(autouse=True)
def mirrored(monkeypatch):
    """The release mirrored any images by default."""
    monkeypatch.setattr(inputs, "CONFIG", inputs.CONFIG.replace(mirror=True))
