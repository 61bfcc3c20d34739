"""`.exact()` against reference values, closed forms, adaptive quadrature and its limits."""

import subprocess
import sys

import numpy as np
import pytest
from pytest import approx
from scipy.integrate import quad
from scipy.special import expit, logit, ndtr
from scipy.stats import norm

from oatlab.theory import AdversarialModel, StandardModel, TsiprasModel

pytestmark = pytest.mark.filterwarnings("error")


def values(result):
    return [value for name, value in vars(result).items() if name != "stderr"]


@pytest.mark.parametrize(
    ("eta", "lam", "w1", "v", "exact", "paper"),
    [
        (5, 1, 0, 0.1, [1, 0, 2.98492], [1, 0, 3]),
        (1, 0.5, 0, 0.1, [0.5, 0, 0.48032], [0.5, 0, 0.75]),
        (0.1, 0.5, 0, 0.1, [0.17264, 0, 0.12051], [0.5, 0, 0.3]),
        (5, 1, 1, 0.1, [1, 0.49907, 2.99441], [1, 0.5, 3]),
        (1, 0.5, 1, 0.1, [0.49998, 0.19027, 0.57292], [0.5, 0.25, 0.75]),
        (0.1, 0.5, 1, 1, [0.03887, 0.47805, 0.19122], [0.5, 0.25, 0.3]),
        (0.05, 0.1, 2, 2, [0.00100, 0.78332, 0.04456], [0.1, 0.05, 0.075]),
    ],
)
def test_adversarial_reference_rows(eta, lam, w1, v, exact, paper):
    model = AdversarialModel(eta=eta, lam=lam, w1=w1, v=v, d=20)
    assert values(model.exact()) == approx(exact, abs=1e-5)
    assert values(model.paper()) == approx(paper)


@pytest.mark.parametrize(
    ("w2", "sigma1", "t", "p_plus", "exact"),
    [
        (1, 0.1, 0.5, 0.5, [0.00178, 0.37424]),
        (1, 0.1, 0.9, 0.5, [0.00178, 0.37424]),
        (-1, 0.1, 0.5, 0.5, [0.00178, -0.37424]),
        (1, 1, 0.5, 0.5, [0.16247, 0.33753]),
        (0, 0.1, 0.5, 0.8, [0.00249, 0]),
        (0, 0.1, 0.9, 0.8, [0.00249, -0.24]),
    ],
)
def test_standard_reference_rows(w2, sigma1, t, p_plus, exact):
    model = StandardModel(w1=1, w2=w2, sigma1=sigma1, sigma2=1, kappa=1, t=t, p_plus=p_plus)
    assert values(model.exact()) == approx(exact, abs=1e-5)


def test_a_feature_with_no_mean_is_still_shrunk_through_its_variance():
    assert AdversarialModel(eta=0, lam=0.5).exact().grad_nonrobust == approx(0.114, abs=5e-4)
    # By Stein's lemma the gradient is w2·σ2²·E[σ'(a)], where a ~ N(0, 1.01).
    slope = norm(scale=np.sqrt(1.01)).expect(lambda a: expit(a) * expit(-a))
    assert StandardModel(kappa=0).exact().grad_undesirable == approx(slope, abs=1e-8)
    assert StandardModel(kappa=0).paper().grad_undesirable == approx(0.207, abs=5e-4)


def adaptive(model):
    """The three quantities by SciPy's adaptive rule, integrating over the margin itself."""
    variance = (model.w1 * model.v) ** 2 + 1 / model.d
    std, reach, turn = np.sqrt(variance), model.lam * (1 + abs(model.w1)), logit(model.t)

    def integrand(a, q, index):
        push, off = np.sign(a - turn), (a - q * model.eta) / variance
        r = expit(a + reach * push) - model.t
        z1 = model.w1 * model.v**2 * off + model.lam * np.sign(model.w1) * push
        zk = q * model.eta + off / model.d + model.lam * push
        density = np.exp(-(off**2) * variance / 2) / np.sqrt(2 * np.pi * variance)
        return density * (q * model.lam * push, r * z1, r * zk)[index] / 2

    def integral(q, index):
        low, high = q * model.eta - 9 * std, q * model.eta + 9 * std
        bends = [turn, *(side * reach + gap for side in (-1, 1) for gap in (-30, 0, 30))]
        points = [point for point in bends if low < point < high] or None
        return quad(integrand, low, high, (q, index), points=points, limit=200, epsabs=1e-11)[0]

    return [integral(1, index) + integral(-1, index) for index in range(3)]


def test_the_fixed_rule_agrees_with_an_adaptive_one_over_six_orders_of_magnitude():
    rng = np.random.default_rng(0)
    for _ in range(60):
        eta, lam, w1, v = 10 ** rng.uniform(-3, [2, 1, 3, 2])
        t = rng.choice([0, 1e-6, 0.5, 0.5, 1, rng.random()])
        d = int(10 ** rng.uniform(0, 6))
        model = AdversarialModel(eta=eta, lam=lam, w1=w1 * rng.choice([-1, 1]), v=v, d=d, t=t)
        assert values(model.exact()) == approx(adaptive(model), abs=1e-7, rel=1e-7), model


def test_the_shift_has_a_closed_form():
    for eta, d in (0.05, 3), (0.3, 20), (0.001, 100_000):
        shift = AdversarialModel(eta=eta, lam=0.7, d=d).exact().shift
        assert shift == approx(0.7 * (2 * ndtr(eta * np.sqrt(d)) - 1), abs=1e-9)


def test_eq_20_is_exact_when_the_desirable_feature_is_silent():
    rng = np.random.default_rng(1)
    for _ in range(100):
        w2, sigma2, kappa = 10 ** rng.uniform(-2, 3, 3) * (rng.random(3) > 0.15)
        model = StandardModel(w2=w2 * rng.choice([-1, 1]), sigma1=0, sigma2=sigma2, kappa=kappa)
        assert values(model.paper()) == approx(values(model.exact()), rel=1e-5, abs=1e-7), model


@pytest.mark.parametrize(
    ("parameters", "limit"),
    [
        (dict(eta=50, lam=1), [1, 0, 25.5]),
        (dict(eta=50, lam=1, w1=1, d=100_000), [1, 0.5, 25.5]),
        (dict(eta=50, lam=1, w1=-1), [1, -0.5, 25.5]),
        (dict(eta=1e12, lam=0, d=10**12), [0, 0, 5e11]),
        # With many features the margin is η itself.
        (dict(eta=1, lam=0.5, d=100_000), [0.5, 0, 1.5 * (expit(1.5) - 0.5)]),
        (dict(eta=1, lam=0, d=100_000), [0, 0, expit(1) - 0.5]),
        (
            dict(eta=1, lam=0.5, w1=1, v=0, d=100_000),
            np.r_[0.5, np.r_[0.5, 1.5] * (expit(2) - 0.5)],
        ),
        (dict(eta=0, lam=0, w1=0, v=0, d=100_000), [0, 0, 0]),
        # When z1 alone decides, r = ±½ with its sign.
        (dict(eta=0, lam=0, w1=1e9, v=2), [0, 2 * norm.pdf(0), 0]),
        # At t = 1 or 0 the attack pushes every sample the same way, and only half are wrong.
        (dict(eta=50, lam=1, t=1), [0, 0, 25.5]),
        (dict(eta=50, lam=1, t=0, w1=1), [0, 0.5, 25.5]),
    ],
)
def test_adversarial_limits(parameters, limit):
    assert values(AdversarialModel(**parameters).exact()) == approx(limit, abs=1e-5)


@pytest.mark.parametrize(
    ("parameters", "limit"),
    [
        (dict(w1=0, w2=0), [0, 0]),
        (dict(sigma1=0, sigma2=0), [0, expit(1) - 0.5]),
        (dict(sigma1=0, sigma2=0, kappa=0), [0, 0]),
        (dict(kappa=50), [0, 25]),
        (dict(w1=0, w2=-1e9, kappa=0), [0, -norm.pdf(0)]),
        (dict(w1=0, w2=0, t=0, p_plus=1, kappa=3), [0, 1.5]),
    ],
)
def test_standard_limits(parameters, limit):
    assert values(StandardModel(**parameters).exact()) == approx(limit, abs=1e-6)


@pytest.mark.parametrize(
    ("parameters", "accuracies"),
    [
        (dict(eta=0.3, lam=0.6, d=100), [ndtr(3), ndtr(-3), 0.9, 0.9]),
        (dict(eta=0, lam=0), [0.5, 0.5, 0.9, 0.9]),
        (dict(d=100_000), [1, 0, 0.9, 0.9]),
        (dict(eta=1, lam=1), [1, 0.5, 0.9, 0.45]),  # the attack takes x1 to 0: a coin toss
        (dict(eta=50, lam=1.01, p=1), [1, 1, 1, 0]),
    ],
)
def test_tsipras_closed_forms(parameters, accuracies):
    assert values(TsiprasModel(**parameters).exact()) == approx(accuracies, abs=1e-9)


def test_the_theory_and_its_figures_import_no_torch():
    code = (
        "import sys, oatlab.theory; assert not {'torch', 'matplotlib'} & set(sys.modules);"
        "import oatlab.views.theory, oatlab.cli.theory; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
