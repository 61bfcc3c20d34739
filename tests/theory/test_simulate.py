"""`.simulate()` against `.exact()`, and both against autograd."""

import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytest import approx

from oatlab.theory import AdversarialModel, StandardModel, TsiprasModel, sampling

pytestmark = pytest.mark.filterwarnings("error")


def values(result):
    return np.array([value for name, value in vars(result).items() if name != "stderr"])


def scale(rng, low=-1.5, high=1.0):
    """Spread over orders of magnitude, and now and then exactly 0."""
    return 10 ** rng.uniform(low, high) * (rng.random() > 0.15)


def fraction(rng):
    return rng.choice([0, 0.5, 1, rng.random(), rng.random()])


def adversarial(rng):
    return AdversarialModel(
        eta=scale(rng, high=1.7),
        lam=scale(rng, high=0.5),
        w1=scale(rng) * rng.choice([-1, 1]),
        v=scale(rng),
        d=int(10 ** rng.uniform(0, 2)),
        t=fraction(rng),
    )


def standard(rng):
    w1, w2 = (scale(rng) * rng.choice([-1, 1]) for _ in range(2))
    spreads = {name: scale(rng) for name in ("sigma1", "sigma2", "kappa")}
    return StandardModel(w1=w1, w2=w2, **spreads, t=fraction(rng), p_plus=fraction(rng))


def tsipras(rng):
    lam = rng.choice([scale(rng, high=0.3), 1], p=[0.9, 0.1])
    d = int(10 ** rng.uniform(0, 2))
    return TsiprasModel(p=0.5 + fraction(rng) / 2, eta=scale(rng, high=0), lam=lam, d=d)


@pytest.mark.parametrize("make", [adversarial, standard, tsipras])
def test_a_simulation_is_within_its_own_error_of_the_exact_value(make):
    rng, n, scores = np.random.default_rng(0), 20_000, []
    for seed in range(150):
        model = make(rng)
        simulated = model.simulate(n, seed)
        gap, error = values(simulated) - values(model.exact()), values(simulated.stderr)
        # An event rarer than about 1 in n may be missed altogether, and then leaves no error bar.
        unseen = 10 / n * max(1, getattr(model, "lam", 0))
        assert np.all(np.abs(gap) <= 4.5 * error + unseen), model
        scores += list(gap[error > unseen] / error[error > unseen])
    # Error bars that were too wide would pass the test above, but not this one.
    assert len(scores) > 100
    assert np.std(scores) == approx(1, abs=0.2)


def autograd(z, w, t, lam=0.0):
    """The attack and each sample's gradient, with no derivative written by hand."""

    def loss(z, w):
        margin = (z * w).sum(dim=1)
        return F.binary_cross_entropy_with_logits(
            margin, torch.full_like(margin, t), reduction="sum"
        )

    z = torch.tensor(z, requires_grad=True)
    w = torch.tensor(w, dtype=torch.float64).repeat(len(z), 1).requires_grad_()
    delta = lam * torch.autograd.grad(loss(z, w), z)[0].sign()
    return delta.numpy(), torch.autograd.grad(loss(z.detach() + delta, w), w)[0].numpy()


def assert_mean(samples, result):
    error = samples.std(axis=1) / np.sqrt(samples.shape[1])
    assert np.all(np.abs(samples.mean(axis=1) - values(result)) <= 4.5 * error + 1e-4)


@pytest.mark.parametrize(("w1", "t"), [(0, 0.5), (1, 0.5), (-2, 0.8), (0.5, 0), (1, 1)])
def test_adversarial_gradients_against_autograd(w1, t):
    model, n = AdversarialModel(eta=0.6, lam=0.4, w1=w1, v=0.7, d=4, t=t), 200_000
    rng = np.random.default_rng(0)
    q = rng.choice([-1, 1], n)
    z = np.c_[rng.normal(0, 0.7, n), rng.normal(0.6 * q[:, None], 1, (n, 4))]
    delta, gradient = autograd(z, [w1, *[1 / 4] * 4], t, lam=0.4)
    assert_mean(np.array([q * delta[:, 3], gradient[:, 0], gradient[:, 3]]), model.exact())
    if w1 == 0:
        assert not delta[:, 0].any()  # Theorem 1's first half


@pytest.mark.parametrize(("w2", "t", "p_plus"), [(1, 0.5, 0.5), (-2, 0.9, 0.8), (0, 0, 1)])
def test_standard_gradients_against_autograd(w2, t, p_plus):
    model = StandardModel(w1=1.5, w2=w2, sigma1=0.6, sigma2=2, kappa=0.7, t=t, p_plus=p_plus)
    rng, n = np.random.default_rng(0), 200_000
    q = rng.choice([1, -1], n, p=[p_plus, 1 - p_plus])
    z = np.c_[rng.normal(0, 0.6, n), rng.normal(0.7 * q, 2)]
    assert_mean(autograd(z, [1.5, w2], t)[1].T, model.exact())


@pytest.mark.parametrize("t", [0, 1])
def test_the_attack_keeps_its_sign_where_the_sigmoid_has_rounded_off(t):
    simulated = AdversarialModel(eta=1000, lam=1, t=t).simulate(2000)
    assert simulated.shift == approx(0, abs=0.1)  # ±0.5 if the saturated half were left alone


def test_a_seed_fixes_the_result_and_leaves_the_global_generator_alone():
    model, before = AdversarialModel(eta=1), np.random.get_state()[1].copy()
    assert model.simulate(500, 3) == model.simulate(500, 3) != model.simulate(500, 4)
    assert np.array_equal(np.random.get_state()[1], before)


def test_chunks_merge_into_the_mean_and_error_of_the_whole():
    drawn = []

    def draw(rng, size):
        drawn.append(1e9 + rng.standard_normal(size))
        return [drawn[-1]]

    (mean,), (error,) = sampling.estimate(draw, n=1001, seed=0, features=2500)
    whole = np.concatenate(drawn)
    assert len(drawn) > 10 and len(whole) == 1001
    assert mean - 1e9 == approx(whole.mean() - 1e9, abs=1e-5)
    assert error == approx(whole.std(ddof=1) / np.sqrt(1001), rel=1e-6)


@pytest.mark.parametrize(
    ("model", "n"),
    [
        (AdversarialModel(eta=50, w1=1, d=100_000), 200),
        (TsiprasModel(d=100_000), 200),
        (StandardModel(), 10_000_000),
    ],
)
def test_memory_does_not_grow_with_the_samples(model, n):
    tracemalloc.start()
    simulated = model.simulate(n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # all the features at once would take 160 MB
    gap = np.abs(values(simulated) - values(model.exact()))
    assert np.all(gap <= 4.5 * values(simulated.stderr) + 1e-9)
