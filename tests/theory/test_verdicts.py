"""Each theorem in its regime and outside it, the command that prints them, and bad input."""

import json

import numpy as np
import pytest
from pytest import approx

from oatlab.cli import main
from oatlab.messages import UserError
from oatlab.theory import AdversarialModel, StandardModel, TsiprasModel, error_map, verdict

pytestmark = pytest.mark.filterwarnings("error")
ASSUMPTIONS = "t = 0.5", "w1 > 0", "small v", "towards q", "saturated", "w·z ≈ w2·z2"


@pytest.mark.parametrize(
    ("theorem", "model"),
    [
        (1, AdversarialModel(eta=1, lam=0.5)),
        (1, AdversarialModel(eta=0.1, d=100_000)),
        (1, AdversarialModel(eta=0, lam=0)),
        (2, AdversarialModel(eta=5, lam=1)),
        (2, AdversarialModel(eta=50, lam=0, v=100)),
        (3, AdversarialModel(eta=5, lam=1, w1=1)),
        (3, AdversarialModel(eta=50, lam=0, w1=1, d=100_000)),
        (4, StandardModel()),
        (4, StandardModel(t=0.9)),
        (4, StandardModel(w1=0, w2=0)),
        (5, StandardModel()),
        (5, StandardModel(w2=-1)),
        (5, StandardModel(w2=0, p_plus=0.8)),
        (5, StandardModel(t=0.9)),
    ],
)
def test_a_theorem_holds_in_its_regime(theorem, model):
    found = verdict(theorem, model)
    assert found.holds and found.error < 0.01 and found.reasons == ()


@pytest.mark.parametrize(
    ("theorem", "model", "failing"),
    [
        (1, AdversarialModel(eta=0.1), ["towards q"]),
        (1, AdversarialModel(t=1), ["t = 0.5"]),
        (2, AdversarialModel(eta=1), ["saturated"]),
        (2, AdversarialModel(eta=0.1), ["towards q", "saturated"]),
        (2, AdversarialModel(eta=0, lam=0), ["towards q", "saturated"]),
        (3, AdversarialModel(eta=1, w1=1), ["saturated"]),
        (3, AdversarialModel(w1=1, v=3), ["small v"]),
        (3, AdversarialModel(eta=0.05, lam=0.1, w1=2, v=2), ["small v", "towards q", "saturated"]),
        (3, AdversarialModel(w1=0), ["w1 > 0"]),
        (3, AdversarialModel(w1=-1), ["w1 > 0"]),
        (4, StandardModel(sigma1=1), ["w·z ≈ w2·z2"]),
        (4, StandardModel(w2=0), ["w·z ≈ w2·z2"]),
        (5, StandardModel(sigma1=1), ["w·z ≈ w2·z2"]),
        (5, StandardModel(sigma1=1, t=0.9), ["w·z ≈ w2·z2"]),
        (5, StandardModel(t=0.9, p_plus=0.8), ["t = 0.5"]),
        (5, StandardModel(w2=0, t=0.9, p_plus=0.8), ["t = 0.5"]),
    ],
)
def test_a_theorem_fails_outside_it_and_the_assumption_is_named(theorem, model, failing):
    found = verdict(theorem, model)
    assert not found.holds
    assert [name for name in ASSUMPTIONS if name in " ".join(found.reasons)] == failing


def test_the_error_is_relative_and_the_tolerance_decides():
    model = AdversarialModel(eta=1, lam=0.5)
    assert verdict(2, model).error == approx(1 - 0.48032 / 0.75, abs=1e-5)
    assert verdict(2, model, tolerance=0.36).holds and not verdict(2, model, tolerance=0.35).holds
    assert verdict(4, StandardModel(sigma1=1)).error == approx(0.16247 / 0.33753, abs=1e-4)


def test_every_failure_has_a_reason_and_no_error_is_infinite():
    rng = np.random.default_rng(0)
    for _ in range(120):
        a, b, c, e = 10 ** rng.uniform(-3, 3, 4) * (rng.random(4) > 0.2)
        t, p_plus = rng.choice([0, 0.5, 0.5, 0.5, 0.7, 1], 2)
        w1, tolerance = rng.choice([-1, 0, 0.01, 1, 100]), rng.choice([0, 0.01, 0.05, 0.5])
        models = [AdversarialModel(eta=a, lam=b, v=c, w1=w1, t=t, d=int(1 + e))] * 3
        models += [StandardModel(w1=w1, w2=a, sigma1=b, sigma2=c, kappa=e, t=t, p_plus=p_plus)] * 2
        for theorem, model in enumerate(models, start=1):
            found = verdict(theorem, model, tolerance)
            assert np.isfinite(found.error) and found.holds != bool(found.reasons), (found, model)


def test_the_robust_weight_shrinks_faster_than_the_others_only_when_v_is_large():
    quiet, noisy = (AdversarialModel(eta=0.5, w1=1, v=v).exact() for v in (0.1, 1))
    assert 0 < quiet.grad_robust < quiet.grad_nonrobust
    assert noisy.grad_robust > noisy.grad_nonrobust


def test_theorem_5s_sign_holds_everywhere_at_the_uniform_label_or_with_q_balanced():
    rng = np.random.default_rng(0)
    for _ in range(200):
        w1, w2 = rng.normal(0, 2, 2)
        sigma1, sigma2, kappa = rng.uniform(0, 3, 3)
        model = StandardModel(w1=w1, w2=w2, sigma1=sigma1, sigma2=sigma2, kappa=kappa)
        gradient = model.exact().grad_undesirable
        assert np.sign(gradient) == np.sign(w2)
        for other in model.replace(t=rng.random()), model.replace(p_plus=rng.random()):
            assert other.exact().grad_undesirable == approx(gradient, abs=1e-9)


@pytest.mark.parametrize("theorem", [1, 2, 3])
def test_a_map_is_the_verdicts_cell_by_cell(theorem):
    model, etas, lams = AdversarialModel(w1=1, v=0.5, d=5, t=0.6), [0, 0.3, 5], [0, 1]
    cells = [[verdict(theorem, model.replace(eta=e, lam=lam)).error for e in etas] for lam in lams]
    assert error_map(theorem, model, etas, lams) == approx(np.array(cells))


@pytest.mark.parametrize("kind", [AdversarialModel, StandardModel, TsiprasModel])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300, 10**400, "1", None, True, [1], 1j])
def test_every_parameter_refuses_what_is_not_a_finite_number(kind, bad):
    for name in vars(kind()):
        with pytest.raises(UserError, match=f"^{name} "):
            kind(**{name: bad})


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: AdversarialModel(v=-0.1), "v"),
        (lambda: AdversarialModel(lam=-1), "lam"),
        (lambda: AdversarialModel(t=1.01), "t"),
        (lambda: AdversarialModel(d=0), "d"),
        (lambda: AdversarialModel(d=2.5), "d"),
        (lambda: AdversarialModel().replace(eta=-1), "eta"),
        (lambda: StandardModel(sigma2=-1), "sigma2"),
        (lambda: StandardModel(p_plus=2), "p_plus"),
        (lambda: TsiprasModel(p=0.4), "p"),
        (lambda: StandardModel().simulate(1), "n"),
        (lambda: StandardModel().simulate(10, seed=-1), "seed"),
        (lambda: AdversarialModel(d=10**9).simulate(2), "A simulation draws every feature, so d"),
        (lambda: AdversarialModel().train(-1), "alpha"),
        (lambda: AdversarialModel().train(train_size=0), "train_size"),
        (lambda: AdversarialModel(d=10**9).train(train_size=5), "d"),
        (lambda: StandardModel().train(shared=2), "shared"),
        (lambda: StandardModel().train(steps=-1), "steps"),
        (lambda: TsiprasModel().train(learning_rate=np.nan), "learning_rate"),
        (lambda: verdict(6, StandardModel()), "theorem"),
        (lambda: verdict(1, StandardModel()), "Theorem 1 is about"),
        (lambda: verdict(1, AdversarialModel(), -1), "tolerance"),
        (lambda: error_map(4, AdversarialModel(), [1], [1]), "theorem"),
        (lambda: error_map(1, AdversarialModel(), [], [1]), "etas"),
        (lambda: error_map(1, AdversarialModel(), [1], [np.nan]), "Each of lams"),
    ],
)
def test_a_value_out_of_range_is_named(call, name):
    with pytest.raises(UserError, match=f"^{name} "):
        call()


def test_a_count_may_be_written_as_a_float_and_a_number_may_be_numpys():
    assert AdversarialModel(d=1e2).simulate(1e3, 1.0) == AdversarialModel(d=100).simulate(1000, 1)
    assert AdversarialModel(eta=np.float32(2), d=np.uint8(255)) == AdversarialModel(eta=2, d=255)
    assert AdversarialModel(d=np.uint8(255)).simulate(10) == AdversarialModel(d=255).simulate(10)


def test_the_command_prints_the_table_and_the_reasons(capsys):
    assert main(["theory"]) == 0
    assert "FAILS" not in capsys.readouterr().out
    assert main(["theory", "--eta", "1", "--lam", "0.5"]) == 0
    text = capsys.readouterr().out
    rows = [line.split() for line in text.splitlines()]
    assert ["2", "∂L/∂wk", "0.75000", "0.48032", "36.0%", "FAILS"] in rows
    assert text.count("FAILS") == 3 and "saturated sigmoid" in text


def test_the_command_prints_json(capsys):
    assert main(["theory", "--t", "0.9", "--p-plus", "0.8", "--w2", "0", "--json"]) == 0
    last = json.loads(capsys.readouterr().out)["verdicts"][-1]
    assert (last["theorem"], last["holds"]) == (5, False)
    assert last["claims"][0]["exact"] == approx(-0.24)


@pytest.mark.parametrize(("flag", "value"), [("v", "-1"), ("t", "nan"), ("d", "x")])
def test_the_command_refuses_a_bad_value_in_one_line(capsys, flag, value):
    assert main(["theory", f"--{flag}", value]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.count("\n") == 1
    assert f"oatlab: {flag} " in printed.err or f"--{flag}:" in printed.err
