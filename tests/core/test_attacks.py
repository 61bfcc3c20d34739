import copy

import pytest
import tiny
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import oatlab
from oatlab.attacks import Attack, cw_margin, pgd
from oatlab.messages import OatlabWarning, UserError

BUDGET = {"eps": 0.03, "steps": 3, "step_size": 0.01}


@pytest.fixture
def batch():
    images = tiny.images(8)
    return images.images / 255, images.labels


@pytest.mark.parametrize(
    "loss", ["ce", "cw", lambda z, y: -z.gather(1, y[:, None]) + z.mean(1, True)]
)
def test_a_linear_model_is_attacked_to_its_closed_form(batch, loss):
    x, y = batch[0], batch[1] % 2
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 2))
    towards_1 = (model[1].weight[1] - model[1].weight[0]).sign().view(1, 3, 8, 8)
    best = (x + 0.1 * towards_1 * (1 - 2 * y).view(-1, 1, 1, 1)).clamp(0, 1)
    found = pgd(model, x, y, eps=0.1, steps=9, step_size=0.025, loss=loss)
    torch.testing.assert_close(found, best)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(eps=st.floats(0, 1), step_size=st.floats(0, 1), steps=st.integers(0, 3), start=st.booleans())
@pytest.mark.filterwarnings("ignore:The attack did not move")
def test_the_result_stays_in_the_ball_and_the_box(eps, step_size, steps, start):
    images = tiny.images(4)
    x = images.images / 255
    options = {"eps": eps, "steps": steps, "step_size": step_size, "random_start": start}
    found = pgd(tiny.network(), x, images.labels, **options)
    assert (found - x).abs().max() <= eps + 1e-6
    assert 0 <= found.min() <= found.max() <= 1
    assert not found.requires_grad


def test_probability_rows_and_indices_agree(batch):
    x, y = batch
    for loss in ("ce", "cw"):
        one, other = (
            pgd(tiny.network(), x, labels, loss=loss, random_start=False, **BUDGET)
            for labels in (y, nn.functional.one_hot(y).float())
        )
        assert torch.equal(one, other)


def test_the_cw_margin_masks_the_true_class_when_all_logits_are_negative():
    logits = torch.tensor([[-1.0, -5.0, -3.0]])
    assert cw_margin(logits, torch.tensor([0])).item() == -(2 + 50)
    assert cw_margin(logits, torch.tensor([1])).item() == -(-4 + 50)


@pytest.mark.parametrize("own", [False, True])
def test_a_model_in_training_mode_comes_back_as_it_was(batch, own):
    class Own(nn.Sequential):
        pass

    model = (Own if own else nn.Sequential)(tiny.network(), nn.Dropout(0.5)).train()
    model[0].features[1].eval()
    model(batch[0]).sum().backward()
    before, gradients = copy.deepcopy(model), [p.grad.clone() for p in model.parameters()]
    found = pgd(model, *batch, random_start=False, **BUDGET)
    assert [m.training for m in model.modules()] == [m.training for m in before.modules()]
    assert tiny.same_weights(model, before)
    assert all(torch.equal(p.grad, g) for p, g in zip(model.parameters(), gradients, strict=True))
    assert torch.equal(found, pgd(before.eval(), *batch, random_start=False, **BUDGET))


def test_batch_statistics_are_used_and_not_recorded(batch):
    x, y = batch
    model = tiny.network().train()
    before = copy.deepcopy(model)
    found = Attack(0.03, 1, 0.03, batch_statistics=True)(model, x, y, start=torch.zeros_like(x))
    assert tiny.same_weights(model, before)
    probe = x.clone().requires_grad_()
    nn.functional.cross_entropy(before(probe), y).backward()
    torch.testing.assert_close(found, (x + 0.03 * probe.grad.sign()).clamp(0, 1))


def test_nfgsm_starts_twice_as_wide_and_does_not_project(batch):
    x, y = batch
    attack, model = Attack(0.03, 1, 0.03, start="nfgsm"), tiny.network().eval()
    start = attack.draw_start(x, torch.Generator().manual_seed(0))
    assert 0.059 < start.abs().max() <= 0.06
    probe = (x + start).clamp(0, 1).requires_grad_()
    nn.functional.cross_entropy(model(probe), y).backward()
    expected = (probe + 0.03 * probe.grad.sign()).clamp(0, 1)
    torch.testing.assert_close(attack(model, x, y, start=start), expected.detach())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: (x - 0.5) / 0.25,
        lambda x: (255 * x).byte(),
        lambda x: 255 * x,
        lambda x: x / 0 * 0,
    ],
)
def test_images_out_of_range_are_refused(batch, spoil):
    with pytest.raises(UserError, match=r"\[0, 1\]"):
        pgd(tiny.network(), spoil(batch[0]), batch[1], **BUDGET)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"eps": 8}, "8/255"),
        ({"eps": -0.1}, r"\[0, 1\]"),
        ({"step_size": 2}, "step_size"),
        ({"steps": 2.5}, "whole number"),
        ({"loss": "hinge"}, "hinge"),
    ],
)
def test_bad_settings_are_named(batch, change, message):
    with pytest.raises(UserError, match=message):
        pgd(tiny.network(), *batch, **{**BUDGET, **change})


def test_it_works_under_no_grad_and_a_generator_fixes_the_start(batch):
    model, state = tiny.network(), torch.get_rng_state()
    with torch.no_grad():
        one = pgd(model, *batch, generator=torch.Generator().manual_seed(1), **BUDGET)
    assert torch.equal(
        one, pgd(model, *batch, generator=torch.Generator().manual_seed(1), **BUDGET)
    )
    assert torch.equal(state, torch.get_rng_state())


def test_an_attack_that_cannot_move_says_so(batch):
    model = tiny.network()
    model.register_forward_pre_hook(lambda _, x: x[0].detach())
    with pytest.warns(OatlabWarning, match="did not move"):
        pgd(model, *batch, **BUDGET)


def test_inference_mode_is_refused_and_not_taken_for_robustness(batch):
    model = tiny.network()
    with torch.inference_mode(), pytest.raises(UserError, match="inference_mode"):
        pgd(model, *batch, **BUDGET)


def test_trades_attack_is_as_strong_in_mixed_precision():
    model, x = oatlab.recorded_model("oat"), tiny.images(48, size=32).images / 255
    attack = Attack(8 / 255, 2, 8 / 255, "gaussian")
    start = attack.draw_start(x, torch.Generator().manual_seed(0))

    def divergence(mixed):
        with torch.autocast("cpu", torch.bfloat16, mixed):
            attacked = attack(model, x, None, start=start)
        clean, moved = (model(each).double().log_softmax(1) for each in (x, attacked))
        return F.kl_div(moved, clean, reduction="batchmean", log_target=True).item()

    assert divergence(mixed=True) == pytest.approx(divergence(mixed=False), rel=0.02)
