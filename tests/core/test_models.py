import pickle

import pytest
import tiny
import torch
import torch.nn.functional as F

import oatlab
from oatlab import models
from oatlab.messages import UserError
from oatlab.models.normalise import StandardiseEach


@pytest.mark.parametrize(
    ("name", "size", "weights"),
    [
        ("wrn-34-10", 32, 46_160_474),  # the published counts
        ("wrn-28-10", 32, 36_479_194),
        ("wrn-22-10", 64, 26_797_914),
        ("resnet18", 32, 11_173_962),
        ("resnet18", 64, 11_173_962),
        ("resnet18", 160, 11_181_642),  # torchvision's, with ten classes
    ],
)
def test_architectures_have_their_known_size(name, size, weights):
    with torch.device("meta"):
        model = models.build(name, 10, (3, size, size))
        assert model(torch.zeros(2, 3, size, size)).shape == (2, 10)
    assert sum(weight.numel() for weight in model.parameters()) == weights


def test_per_image_standardisation_follows_its_formula_and_survives_a_blank_image():
    x = torch.cat([torch.rand(1, 3, 8, 8), torch.full((1, 3, 8, 8), 0.5)]).requires_grad_()
    out = StandardiseEach()(x)
    torch.testing.assert_close(out[0], (x[0] - x[0].mean()) / x[0].std(correction=0))
    assert (out[1] == 0).all()
    out[:, 0].sum().backward()
    assert x.grad.isfinite().all()


def trades_state():
    """WRN-16-2 under TRADES' names."""
    generator, state = torch.Generator().manual_seed(0), {}

    def draw(*shape):
        return 0.1 * torch.randn(shape, generator=generator)

    def norm(name, size):
        for kind in ("weight", "bias", "running_mean", "running_var"):
            state[f"{name}.{kind}"] = draw(size) + (kind in ("weight", "running_var"))
        state[f"{name}.num_batches_tracked"] = torch.tensor(1)

    state["conv1.weight"] = draw(16, 3, 3, 3)
    stages = {"sub_block1": (16, 32), "block1": (16, 32), "block2": (32, 64), "block3": (64, 128)}
    for stage, (first, outputs) in stages.items():
        for index, inputs in enumerate((first, outputs)):
            at = f"{stage}.layer.{index}"
            norm(f"{at}.bn1", inputs), norm(f"{at}.bn2", outputs)
            state[f"{at}.conv1.weight"] = draw(outputs, inputs, 3, 3)
            state[f"{at}.conv2.weight"] = draw(outputs, outputs, 3, 3)
        state[f"{stage}.layer.0.convShortcut.weight"] = draw(outputs, first, 1, 1)
    norm("bn1", 128)
    return {**state, "fc.weight": draw(10, 128), "fc.bias": draw(10)}


def trades_forward(state, x):
    def activate(x, name):
        kinds = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(state[f"{name}.{kind}"] for kind in kinds)).relu()

    x = F.conv2d(x, state["conv1.weight"], padding=1)
    for stage in (1, 2, 3):
        for index in (0, 1):
            at, stride = f"block{stage}.layer.{index}", 2 if stage > 1 and index == 0 else 1
            activated = activate(x, f"{at}.bn1")
            inner = F.conv2d(activated, state[f"{at}.conv1.weight"], None, stride, 1)
            inner = F.conv2d(activate(inner, f"{at}.bn2"), state[f"{at}.conv2.weight"], padding=1)
            if index == 0:
                x = F.conv2d(activated, state[f"{at}.convShortcut.weight"], None, stride)
            x = x + inner
    return F.linear(
        F.avg_pool2d(activate(x, "bn1"), 8).flatten(1), state["fc.weight"], state["fc.bias"]
    )


@pytest.mark.parametrize("prefix", ["", "module."])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_trades_checkpoint_computes_what_its_keys_say(tmp_path, prefix, wrapped):
    state, x = trades_state(), tiny.images(2, size=32).images / 255
    saved = {prefix + key: value for key, value in state.items()}
    torch.save({"state_dict": saved, "num_classes": 10} if wrapped else saved, tmp_path / "wrn.pt")
    expected = trades_forward({key: value.double() for key, value in state.items()}, x.double())
    loaded = models.load_trades(tmp_path / "wrn.pt").double()
    torch.testing.assert_close(loaded(x.double()), expected)


def test_a_checkpoint_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "trap.pt").write_bytes(pickle.dumps({"state_dict": Trap()}, protocol=2))
    with pytest.raises(UserError, match="was not loaded"):
        models.load_trades(tmp_path / "trap.pt")
    assert not (tmp_path / "sprung").exists()


def test_another_architecture_is_refused(tmp_path):
    torch.save(tiny.network().state_dict(), tmp_path / "small.pt")
    with pytest.raises(UserError, match="not a wide ResNet"):
        models.load_trades(tmp_path / "small.pt")


@pytest.mark.parametrize(("version", "warnings"), [("2.9.1", 1), ("2.10.0", 0)])
def test_old_torch_gets_a_warning_for_files_from_elsewhere(
    tmp_path, monkeypatch, recwarn, version, warnings
):
    tiny.run(out=tmp_path).train(until=1, progress=False)
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
    tiny.run(out=tmp_path), oatlab.recorded_model("oat")
    assert not recwarn
    oatlab.Run.load(tmp_path)
    assert len(recwarn) == warnings
