"""Each step's gradient against the paper's equation, transcribed as literally as possible.

Only the random draws are taken from the run: which images, and where the attack starts.
"""

import copy
import math

import pytest
import tiny
import torch

from oatlab import objectives

K, EPS, STEP, STEPS = tiny.CLASSES, 0.05, 0.02, 3
UNIFORM = torch.full((K,), 1 / K, dtype=torch.float64)


def loss(logits, t):
    return -(t * torch.log(torch.softmax(logits, 1))).sum(1)


def kl(clean, attacked):
    p, q = torch.softmax(clean, 1), torch.softmax(attacked, 1)
    return (p * torch.log(p / q)).sum(1)


def attack(model, x, start, measure):
    model.eval()
    adversarial = torch.clamp(x + start, 0, 1)
    for _ in range(STEPS):
        adversarial = adversarial.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(measure(model(adversarial)).sum(), adversarial)
        delta = torch.clamp(adversarial + STEP * torch.sign(gradient) - x, -EPS, EPS)
        adversarial = torch.clamp(x + delta, 0, 1)
    model.train()
    return adversarial.detach()


def losses(method, model, x, t, start):
    if method == "standard":
        return loss(model(x), t)
    if method == "pgd":
        return loss(model(attack(model, x, start, lambda logits: loss(logits, t))), t)
    adversarial = attack(model, x, start, lambda logits: kl(model(x).detach(), logits))
    return loss(model(x), t) + 6 * kl(model(x), model(adversarial))


def start_run(with_ood=True, **settings):
    fixed = {"eps": EPS, "attack_step_size": STEP, "attack_steps": STEPS, "augment": False}
    run = tiny.run(with_ood, model=tiny.network().double(), batch_size=16, **fixed, **settings)
    run.step()  # so that the step under test is not a special first one
    return run, copy.deepcopy(run.model), tiny.next_batch(run)


def rows_in(images, x):
    """Where each of x stands in an image set. Fails if one is not there."""
    equal = ((255 * x).round()[:, None] == images.images[None]).flatten(2).all(2)
    assert equal.any(1).all()
    return equal.int().argmax(1)


def labels_of(images, x):
    return torch.eye(K, dtype=torch.float64)[images.labels[rows_in(images, x)]]


def assert_step_follows(run, model, expected):
    model.zero_grad()
    expected.backward()
    run.step()
    assert run.history["loss"][-1] == pytest.approx(expected.item(), rel=1e-9)
    for ours, literal in zip(run.model.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, literal.grad, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("alpha", [0, 1, 2.5])
@pytest.mark.parametrize("method", ["standard", "pgd", "trades"])
def test_algorithm_1(method, alpha):
    run, model, batch = start_run(method=method)
    run.alpha = alpha
    x_target, x_ood = batch.images[:8], batch.images[8:]
    rows_in(run.ood, x_ood)
    t = torch.cat([labels_of(run.train_set, x_target), UNIFORM.expand(8, K)])
    each = losses(method, model, torch.cat([x_target, x_ood]), t, batch.start)
    assert_step_follows(run, model, (1 / 2 * each[:8] + alpha / 2 * each[8:]).mean())
    assert run.history["ood_loss"][-1] == pytest.approx(each[8:].mean().item())


@pytest.mark.parametrize("smoothing", [0, 0.5])
@pytest.mark.parametrize("method", ["standard", "pgd", "trades"])
def test_the_baseline_averages_over_a_whole_batch_of_target_images(method, smoothing):
    run, model, batch = start_run(False, method=method, label_smoothing=smoothing)
    assert len(batch.images) == 16
    t = (1 - smoothing) * labels_of(run.train_set, batch.images) + smoothing / K
    assert_step_follows(run, model, losses(method, model, batch.images, t, batch.start).mean())


@pytest.mark.parametrize(
    ("method", "settings", "sizes", "weights"),
    [
        ("standard", {}, (8, 0, 8), (1 / 2, 0, 1 / 2)),  # Pseudo-label
        ("standard", {}, (8, 4, 4), (1 / 2, 1 / 4, 1 / 4)),  # Fusion
        ("pgd", {"weights": [1 / 3] * 3}, (8, 4, 4), (1 / 3, 1 / 3, 1 / 3)),  # Figure 1(a)
        ("pgd", {"weights": [1 / 3] * 3, "alpha": 2}, (8, 4, 4), (1 / 3, 2 / 3, 1 / 3)),
        ("trades", {}, (8, 0, 8), (1 / 2, 0, 1 / 2)),  # RST
        ("trades", {"shares": (0.25, 0.25, 0.5)}, (4, 4, 8), (1 / 4, 1 / 4, 1 / 2)),  # OAT + RST
    ],
)
def test_equation_23(method, settings, sizes, weights):
    pseudo = tiny.images(30, seed=7)
    run, model, batch = start_run(sizes[1] > 0, method=method, unlabelled=pseudo, **settings)
    x_target, x_ood, x_pseudo = batch.images.split(sizes)
    rows_in(tiny.ood(), x_ood)
    t = [
        labels_of(run.train_set, x_target),
        UNIFORM.expand(sizes[1], K),
        labels_of(pseudo, x_pseudo),
    ]
    parts = losses(method, model, batch.images, torch.cat(t), batch.start).split(sizes)
    expected = sum(w * part.mean() for w, part in zip(weights, parts, strict=True) if w)
    assert_step_follows(run, model, expected)


def spy_on(monkeypatch, name):
    calls, real = [], getattr(objectives, name)

    def spy(*arguments):
        calls.append(copy.deepcopy(arguments))
        return real(*arguments)

    monkeypatch.setattr(objectives, name, spy)
    return calls


@pytest.mark.parametrize("gamma", [None, 0, 0.3, 0.6, 1])
def test_algorithm_2_and_plain_mixup(monkeypatch, gamma):
    calls = spy_on(monkeypatch, "mixup" if gamma is None else "oat_mixup")
    run, model, _ = start_run(
        gamma is not None, method="standard", mixing="mixup", gamma=gamma or 0
    )
    (x, _), (x_bar, _), *ood, share = calls[-1]
    assert len(x) == 16
    assert sorted(rows_in(run.train_set, x_bar)) == sorted(rows_in(run.train_set, x))
    y, y_bar = labels_of(run.train_set, x), labels_of(run.train_set, x_bar)
    if gamma is not None:
        count, x_ood = math.floor(16 * gamma), ood[0][0]
        assert len(rows_in(run.ood, x_ood)) == count
        x_bar[0:count], y_bar[0:count] = x_ood, UNIFORM
    mixed = loss(model(share * x + (1 - share) * x_bar), share * y + (1 - share) * y_bar)
    assert_step_follows(run, model, mixed.mean())


def test_cutmix_comes_before_the_attack_and_mixes_labels_by_area(monkeypatch):
    calls = spy_on(monkeypatch, "cutmix")
    run, model, batch = start_run(False, method="pgd", mixing="cutmix")
    (x, _), (x_bar, _), share, centre = calls[-1]
    box = torch.zeros(8, 8, dtype=torch.float64)
    for row in range(8):
        for column in range(8):
            offset = max(abs((row + 0.5) / 8 - centre[0]), abs((column + 0.5) / 8 - centre[1]))
            box[row, column] = offset < math.sqrt(1 - share) / 2
    assert 0 < box.mean() < 1
    t = (1 - box.mean()) * labels_of(run.train_set, x) + box.mean() * labels_of(
        run.train_set, x_bar
    )
    each = losses("pgd", model, (1 - box) * x + box * x_bar, t, batch.start)
    assert_step_follows(run, model, each.mean())


def test_the_update_is_gradient_descent_with_momentum_and_weight_decay():
    run = tiny.run(model=tiny.without_batchnorm, schedule="constant", weight_decay=0.01)
    weight = next(run.model.parameters())
    velocity = torch.zeros_like(weight)
    for _ in range(3):
        before = weight.detach().clone()
        run.step()
        velocity = 0.9 * velocity + weight.grad + 0.01 * before
        torch.testing.assert_close(weight.detach(), before - 0.1 * velocity)


def test_trades_is_finite_when_a_probability_is_0():
    model = tiny.network()
    model.classifier.weight.data *= 1e5
    run = tiny.run(model=model, method="trades", learning_rate=0)
    assert (model(tiny.images(4).images / 255).softmax(1) == 0).any()
    run.step()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
