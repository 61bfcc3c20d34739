"""Training against autograd and closed forms, and what the notebooks say that α does."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytest import approx
from scipy.special import ndtr

from oatlab.theory import AdversarialModel, StandardModel, TsiprasModel

pytestmark = pytest.mark.filterwarnings("error")
SCARCE = AdversarialModel(eta=0.3, lam=0.3, v=0.1, u=1.0, d=50)  # notebook 02's
SHORTCUT = StandardModel(w1=0, w2=0, kappa=2)  # notebook 03's


def end(path):
    return np.array([values[-1] for name, values in vars(path).items() if name != "weights"])


def attacked_loss(z, t, w, lam):
    t = torch.as_tensor(t, dtype=z.dtype).expand(len(z))
    z = z.detach().requires_grad_()
    (slope,) = torch.autograd.grad(F.binary_cross_entropy_with_logits(z @ w, t), z)
    return F.binary_cross_entropy_with_logits((z + lam * slope.sign()).detach() @ w, t)


def torch_descent(w, target, y, ood, t, lam, alpha, steps, rate):
    w = torch.tensor(w, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.SGD([w], lr=rate)
    target, ood = torch.tensor(target), torch.tensor(ood)
    for _ in range(steps):
        optimiser.zero_grad()
        loss = attacked_loss(target, (y + 1) / 2, w, lam) + alpha * attacked_loss(ood, t, w, lam)
        loss.backward()
        optimiser.step()
    return w.detach().numpy()


def test_oat_a_follows_autograd_on_a_large_sample():
    model = AdversarialModel(eta=0.8, lam=0.2, w1=0.3, v=0.5, u=0.7, d=3, t=0.6)
    rng, n = np.random.default_rng(0), 100_000
    y, q = rng.choice([-1, 1], n), rng.choice([-1, 1, 0], n, p=[0.3, 0.3, 0.4])
    target = rng.normal(np.outer(y, [1, 0.8, 0.8, 0.8]), [0.7, 1, 1, 1])
    ood = rng.normal(np.outer(q, [0, 0.8, 0.8, 0.8]), [0.5, 1, 1, 1])
    w = torch_descent([0.3, *[1 / 3] * 3], target, y, ood, 0.6, 0.2, 0.7, steps=15, rate=0.3)
    margin = y * (target @ w)
    expected = w[0], w[1:].sum(), np.mean(margin > 0), np.mean(margin > 0.2 * np.abs(w).sum())
    path = model.train(0.7, shared=0.6, steps=15, learning_rate=0.3)
    assert end(path) == approx(expected, abs=0.008)


def test_oat_s_follows_autograd_on_a_large_sample():
    model = StandardModel(w1=0, w2=-1, sigma1=0.4, sigma2=1.5, kappa=2, t=0.9, p_plus=0.75, u=0.8)
    rng, n = np.random.default_rng(0), 100_000
    y, q = rng.choice([-1, 1], n), rng.choice([-1, 1, 0], n, p=[0.2, 0.6, 0.2])
    target = rng.normal(np.outer(y, [1, 2]), [0.8, 1.5])
    ood = rng.normal(np.outer(q, [0, 2]), [0.4, 1.5])
    w = torch_descent([0.0, -1.0], target, y, ood, 0.9, 0.0, 1.5, steps=15, rate=0.2)
    shuffled = np.c_[target[:, 0], rng.permutation(target[:, 1])]
    expected = *w, np.mean(y * (target @ w) > 0), np.mean(y * (shuffled @ w) > 0)
    path = model.train(1.5, shared=0.8, steps=15, learning_rate=0.2)
    assert end(path) == approx(expected, abs=0.008)


def test_a_large_train_size_approaches_the_whole_distribution():
    model = AdversarialModel(eta=0.6, lam=0.2, u=1, d=3)
    sampled = model.train(0.5, train_size=100_000, steps=60)
    assert end(sampled) == approx(end(model.train(0.5, steps=60)), abs=0.02)


def test_without_ood_data_training_ends_at_the_known_optimum():
    # For Gaussian classes it is 2·mean/variance, and the attack takes λ off each mean.
    assert end(SHORTCUT.replace(kappa=0.5).train(0, steps=500))[:2] == approx([2, 1], abs=1e-4)
    path = AdversarialModel(eta=0.5, lam=0.3, u=1, d=5).train(0, steps=800)
    assert end(path)[:2] == approx([2 * 0.7, 5 * 2 * 0.2], abs=1e-4)
    assert path.robust_accuracy[-1] == approx(ndtr(np.sqrt(0.7**2 + 5 * 0.2**2)), abs=1e-6)


def test_adversarial_training_zeroes_the_weak_weights_and_standard_training_does_not():
    model = TsiprasModel(p=0.9, eta=0.2, lam=0.4, d=200)
    robust, standard = model.train(adversarial=True), model.train(adversarial=False)
    assert robust.standard_accuracy[0] == approx(model.exact().average_standard)
    assert robust.robust_accuracy[0] == approx(model.exact().average_robust)
    assert not robust.nonrobust_weight[20:].any() and robust.robust_weight[-1] > 1
    assert end(robust)[2:] == approx([0.9, 0.9])
    assert standard.standard_accuracy[-1] > 0.99 and standard.robust_accuracy[-1] < 0.01
    assert model.replace(lam=0.1).train(adversarial=True).nonrobust_weight[-1] > 1


@pytest.mark.parametrize("seed", range(5))
def test_what_alpha_does_with_scarce_target_data(seed):
    none, some, good, huge = (
        end(SCARCE.train(alpha, train_size=30, seed=seed)) for alpha in (0, 0.1, 1, 100)
    )
    assert good[1] < none[1] / 10 and good[0] > none[0] / 4  # the non-robust weights fall far more
    assert good[3] > none[3] + 0.1
    assert huge[2] < good[2] < none[2] and huge[0] < good[0] / 5
    assert some[1] < end(SCARCE.train(0.1, shared=0, train_size=30, seed=seed))[1] < none[1]


def test_with_unlimited_target_data_no_alpha_beats_adversarial_training():
    model = SCARCE.replace(eta=0.6)
    robust = [model.train(alpha).robust_accuracy[-1] for alpha in (0, 0.1, 1, 10)]
    assert robust == sorted(robust, reverse=True)


def test_what_alpha_does_to_a_shortcut():
    none, good, huge = (end(SHORTCUT.train(alpha)) for alpha in (0, 1, 100))
    assert good[1] < none[1] / 10 and good[0] > none[0]
    assert none[3] < 0.55 and 0.8 < good[3] < huge[3] < ndtr(1)
    assert huge[2] < good[2] - 0.05 and huge[0] < good[0] / 2
    assert 2 * good[1] < end(SHORTCUT.train(1, shared=0))[1] < none[1]


@pytest.mark.parametrize(
    ("t", "p_plus", "vanishes"), [(0.5, 0.8, True), (0.9, 0.5, True), (0.9, 0.8, False)]
)
def test_ood_data_alone_take_w2_to_zero_unless_both_t_and_q_are_lopsided(t, p_plus, vanishes):
    w2 = StandardModel(t=t, p_plus=p_plus).train(alpha=1e9).nonrobust_weight[-1]
    assert abs(w2) < 1e-6 if vanishes else w2 > 0.4


@pytest.mark.parametrize(
    "model",
    [
        AdversarialModel(eta=50, d=100_000),
        AdversarialModel(eta=0, lam=0, v=0, u=0, d=1),
        AdversarialModel(w1=-3, t=1),
        StandardModel(w1=0, w2=0, sigma1=0, sigma2=0, kappa=0, u=0),
        StandardModel(sigma1=0, sigma2=0, t=1),
    ],
)
@pytest.mark.parametrize("alpha", [0, 1e6])
def test_extreme_settings_give_finite_paths(model, alpha):
    path = dict(vars(model.train(alpha, steps=20)))
    assert np.isfinite(path.pop("weights")).all()
    for values in path.values():
        assert values.shape == (21,) and np.isfinite(values).all()
