"""Ordinary models and data sets give the right figure, or a message; and the L2 attack."""

import copy
from collections import namedtuple
from types import SimpleNamespace

import pytest
import tiny
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import oatlab
from oatlab.attacks import Attack, pgd
from oatlab.messages import OatlabWarning, UserError

Outputs = namedtuple("Outputs", "aux_logits logits")
X = torch.rand(200, 3, 8, 8, generator=torch.Generator().manual_seed(0)) * 0.6 + 0.2


def linear(classes=4):
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, classes))
    weight = torch.randn(classes, 192, generator=torch.Generator().manual_seed(1)) / 4
    model[1].weight.data = weight = weight.bfloat16().float()
    model[1].bias.data = (-weight.sum(1) / 2).bfloat16().float()
    return model


Y = linear()(X).argmax(1)
DATA = TensorDataset(X, Y)


class Around(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.base, self.call = linear(), call

    def forward(self, x):
        return self.call(self.base, x)


def scores(model, data=DATA, **options):
    return oatlab.evaluate(model, data, ["pgd10"], 1 / 255, **options).accuracy


ODD_MODELS = {
    "dict": lambda f, x: {"features": x.flatten(1), "logits": f(x)},
    "attribute": lambda f, x: SimpleNamespace(logits=f(x)),
    "named tuple": lambda f, x: Outputs(-f(x), f(x)),
    "tuple": lambda f, x: (x, f(x)),
    "convolutional head": lambda f, x: f(x)[:, :, None, None],
    "in place": lambda f, x: f(x.mul_(2) / 2),
    "softmax": lambda f, x: f(x).softmax(1),
    "softmax by hand": lambda f, x: f(x).exp() / f(x).exp().sum(1, keepdim=True),
    "log softmax, squeezed": lambda f, x: f(x)[:, :, None].squeeze().log_softmax(1),
}


@pytest.mark.parametrize("call", ODD_MODELS.values(), ids=ODD_MODELS)
def test_an_odd_model_is_tested_attacked_and_trained_as_the_plain_one_is(call):
    def results(model):
        options = {"eps": 0.03, "steps": 2, "step_size": 0.01, "random_start": False}
        found = [
            scores(model, batch_size=199),
            pgd(model, X, Y, **options),
            oatlab.oat_loss(model, X, Y, X[:5]),
        ]
        run = tiny.run(model=model, method="trades", precision="fp32").train(3, False)
        return [*found, torch.tensor(run.history["loss"])]

    torch.testing.assert_close(results(Around(call)), results(Around(lambda f, x: f(x))))


def test_a_stock_layer_that_works_in_place_leaves_the_images_alone():
    one, other = (nn.Sequential(nn.SiLU(inplace=flag), linear()) for flag in (True, False))
    assert scores(one) == scores(other)


def test_an_objective_is_given_the_users_model_itself():
    def objective(model, batch, attack):
        return nn.functional.cross_entropy(model(batch.images)["logits"], batch.labels)

    run = tiny.run(False, model=Around(ODD_MODELS["dict"]), objective=objective)
    assert run.train(progress=False).finished


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_model_in_16_bits_is_attacked_as_hard_as_in_32(dtype):
    model, full = linear().to(dtype), scores(linear())
    assert full["pgd10"] < full["clean"] - 0.15
    assert scores(model) == pytest.approx(full, abs=0.05)
    attacked = pgd(model, X.to(dtype), Y, eps=1 / 255, steps=10, step_size=0.25 / 255)
    assert (model(attacked).argmax(1) == Y).float().mean() == pytest.approx(full["pgd10"], abs=0.05)
    assert next(model.parameters()).dtype == dtype
    trained = (tiny.run(model=each).train(3, False).model for each in (model, linear()))
    torch.testing.assert_close(*(each.state_dict() for each in trained))


@pytest.mark.parametrize(
    ("model", "message"),
    [(Around(lambda f, x: (x.flatten(1), f(x))), "which part"), (linear(1), "one logit a class")],
)
def test_outputs_that_cannot_be_read_are_refused(model, message):
    with pytest.raises(UserError, match=message):
        scores(model, TensorDataset(X, 0 * Y))


@pytest.mark.parametrize(("outputs", "count"), [(1000, 20), (5, 200)])
def test_a_head_with_more_classes_than_the_data_gets_a_warning(outputs, count):
    with pytest.warns(OatlabWarning, match=f"{outputs} outputs"):
        scores(linear(outputs), TensorDataset(X[:count], Y[:count]))
    assert not oatlab.evaluate(linear(), TensorDataset(X[Y < 2][:9], Y[Y < 2][:9]), []).warnings


def test_training_a_model_that_ends_in_a_sigmoid_is_refused():
    with pytest.raises(UserError, match="needs logits"):
        tiny.run(model=nn.Sequential(linear(), nn.Sigmoid())).step()
    with pytest.raises(UserError, match="needs logits"):
        oatlab.oat_loss(nn.Sequential(linear(), nn.Sigmoid()), X, Y, X)


@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: Around(lambda _, x: it(x))])
def test_every_weight_gets_a_gradient_under_autocast(wrap):
    model = tiny.network()
    with torch.autocast("cpu"):
        loss = oatlab.oat_loss(wrap(model), X[:8], Y[:8], X[8:16], attack=Attack(0.03, 2, 0.02))
    loss.backward()
    assert all(weight.grad is not None for weight in model.parameters())


@pytest.mark.parametrize("how", ["the layer in eval mode", "its weights frozen, all in eval mode"])
def test_a_frozen_batchnorm_keeps_its_statistics_and_the_others_learn(how):
    model = nn.Sequential(nn.BatchNorm2d(3), nn.BatchNorm2d(3), linear())
    if how.startswith("the layer"):
        model[0].eval()
    else:
        model.eval()[0].requires_grad_(False)
    run = tiny.run(model=model).train(3, False)
    run.model.eval()
    for each in (run.fork(), run):
        frozen, free, _ = each.train(progress=False).model
        assert (frozen.num_batches_tracked, free.num_batches_tracked) == (0, 12)


def test_the_attack_object_refuses_normalised_images():
    with pytest.raises(UserError, match=r"\[0, 1\]"):
        Attack(0.03, 1, 0.03)(linear(), (X - 0.5) / 0.25, Y)


class Items(torch.utils.data.Dataset):
    def __init__(self, items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


SERVED = tiny.images(40)
PAIRS = list(zip(SERVED.images / 255, SERVED.labels.tolist(), strict=True))
PICTURES = [Image.fromarray(x.permute(1, 2, 0).numpy()) for x in SERVED.images]


@pytest.mark.parametrize(
    "data",
    [
        Items(PAIRS),
        DataLoader(Items(PAIRS), 7),
        Items({"image": x, "label": y} for x, y in PAIRS),
        Items(zip(PICTURES, SERVED.labels.tolist(), strict=True)),
        Items([*PAIRS, (PAIRS[0][0], -1)]),
        TensorDataset(SERVED.images, SERVED.labels[:, None]),
        TensorDataset(SERVED.images / 255, torch.eye(4)[SERVED.labels]),
    ],
)
def test_a_torch_data_set_gives_the_flags_of_the_same_images_as_an_image_set(data):
    found, expected = (oatlab.evaluate(linear(), each, ["pgd2"]) for each in (data, SERVED))
    assert 0 < expected.accuracy["clean"] < 1
    torch.testing.assert_close(found.correct, expected.correct)


def test_float_images_are_not_rounded_and_a_shuffled_loader_leaves_the_generator_alone():
    model, state = Around(lambda f, x: f(1000 * (x - 0.5) + 0.5)), torch.get_rng_state()
    loader = DataLoader(TensorDataset((X - 0.5) / 1000 + 0.5, Y), 64, shuffle=True)
    report = oatlab.evaluate(model, loader, [], size=150)
    assert (report.size, report.accuracy["clean"]) == (150, 1)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TensorDataset((X - 0.5) / 0.25, Y), "normalise inside the model"),
        (TensorDataset(X), "needs labels"),
        (TensorDataset(X, 0 * Y - 1), "labels"),
        (Items([(X[0], "cat")]), "class index"),
        (Items([(X[0], 0), (X[1, :, :4], 1)]), "differ in size"),
        (Items([]), "no images"),
    ],
)
def test_a_torch_data_set_that_cannot_be_tested_is_named(data, message):
    with pytest.raises(UserError, match=message):
        scores(linear(), data)


@pytest.mark.parametrize("eps", [0.1, 2.0])
def test_the_l2_attack_is_foolboxs(eps):
    foolbox = pytest.importorskip("foolbox")
    model, x, y = tiny.network().double().eval(), SERVED.images.double() / 255, SERVED.labels
    peer = foolbox.attacks.L2PGD(abs_stepsize=eps / 4, steps=8, random_start=False)
    _, theirs, _ = peer(foolbox.PyTorchModel(copy.deepcopy(model), (0, 1)), x, y, epsilons=eps)
    ours = pgd(model, x, y, eps=eps, steps=8, step_size=eps / 4, norm="l2", random_start=False)
    assert (ours - x).flatten(1).norm(dim=1).min() > eps / 2
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("start", ["uniform", "gaussian"])
@pytest.mark.parametrize("steps", [0, 3])
@pytest.mark.parametrize("eps", [0, 0.001, 30])
def test_the_l2_attack_stays_in_the_ball_and_the_box(eps, steps, start):
    found = Attack(eps, steps, eps, start, norm="l2")(linear(), X, Y)
    assert (found - X).flatten(1).norm(dim=1).max() <= eps + 1e-6
    assert 0 <= found.min() <= found.max() <= 1


@pytest.mark.filterwarnings("ignore:AutoAttack left out")
@pytest.mark.parametrize(
    ("attack", "size"),
    [("fgsm", 200), ("pgd20", 200), ("cw20", 200), pytest.param("aa", 6, marks=pytest.mark.slow)],
)
def test_l2_accuracy_of_a_linear_model_is_its_closed_form(attack, size):
    if attack == "aa":
        pytest.importorskip("pyautoattack")
    model, x = linear(2), X[:size]
    distance = model(x).diff().abs()[:, 0] / model[1].weight.diff(dim=0).norm()
    data = TensorDataset(x, model(x).argmax(1))
    robust = oatlab.evaluate(model, data, [attack], 0.1, norm="l2").correct[attack]
    assert 0.1 < robust.float().mean() < 0.9
    clear = (distance - 0.1).abs() > 1e-3
    assert torch.equal(robust[clear], distance[clear] > 0.1)


@pytest.mark.parametrize("options", [{"norm": "l1"}, {"norm": "l2", "attacks": ["pg-rst"]}])
def test_a_norm_that_does_not_apply_is_refused(options):
    with pytest.raises(UserError, match=r"L2|l2"):
        oatlab.evaluate(linear(), DATA, **options)
