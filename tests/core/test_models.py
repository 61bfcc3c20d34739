import pickle
from pathlib import Path

import pytest
import tiny
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_leaves

import oatlab
from oatlab import models
from oatlab.messages import UserError
from oatlab.models import unpickling, weights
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


@pytest.fixture
def unsafe_torch(monkeypatch):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.1"))
    monkeypatch.setattr(torch, "load", None)


def test_an_unsafe_torch_opens_runs_but_no_pickle_from_elsewhere(tmp_path, unsafe_torch):
    run = tiny.run(out=tmp_path).train(progress=False)
    assert tiny.same_weights(oatlab.Run.load(tmp_path).model, run.model)
    with pytest.raises(UserError, match="safetensors"):
        models.load_trades(tmp_path / "model.pt")


def test_an_unsafe_torch_reads_only_tensors_and_plain_values(tmp_path, unsafe_torch):
    torch.save({"model": nn.Linear(2, 2)}, tmp_path / "module.pt")
    with pytest.raises(UserError, match="was not loaded"):
        weights.read_tensors(tmp_path / "module.pt")


def test_the_reader_for_an_unsafe_torch_agrees_with_torch(tmp_path):
    grid = torch.arange(24.0).view(2, 3, 4)
    views = [grid.permute(2, 0, 1)[1:], grid[:0], grid.bfloat16(), grid > 3, torch.tensor(7)]
    torch.save({"views": views, "plain": (1, 2.5, None, {"a": "ε"})}, tmp_path / "odd.pt")
    for file in [tmp_path / "odd.pt", *Path(__file__).parents[1].rglob("checkpoint.pt")]:
        ours, theirs = unpickling.load(file), torch.load(file, weights_only=True)
        for one, other in zip(tree_leaves(ours), tree_leaves(theirs), strict=True):
            if isinstance(other, torch.Tensor):
                torch.testing.assert_close(one, other, rtol=0, atol=0, equal_nan=True)
            else:
                assert repr(one) == repr(other)


@pytest.mark.parametrize("container", [None, "state_dict", "model"])
@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.module.", "model.net._orig_mod."])
def test_weights_of_wrapped_and_compiled_models_lose_the_wrappers_names(
    tmp_path, prefix, container
):
    state = tiny.network().state_dict()
    saved = {prefix + key.replace("features.", "features._orig_mod."): state[key] for key in state}
    torch.save({container: saved, "epoch": 3} if container else saved, tmp_path / "w.pt")
    assert tiny.same_weights(weights.read_weights(tmp_path / "w.pt"), state)
