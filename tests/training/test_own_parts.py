"""A user's own loop, optimiser, augmentation and attack, and coming back to a stored run."""

import copy
import dataclasses
import enum
import random
import re
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import oatlab
from oatlab.attacks import Attack
from oatlab.cli import main
from oatlab.messages import OatlabWarning, UserError
from oatlab.objectives import Batch, weigh
from oatlab.training.results import record

K = tiny.CLASSES


def adamw(parameters):
    return torch.optim.AdamW(parameters, np.float64(1e-2))


def fgsm(model, images, labels):
    """Written as students write it, with backward()."""
    images.requires_grad_()
    F.cross_entropy(model(images), labels).backward()
    return (images + 0.03 * images.grad.sign()).clamp(0, 1)


def jitter(image):
    return (image * random.uniform(0.8, 1) + 0.1 * np.random.rand() * torch.rand(())).clamp(0, 1)


PARTS = {"optimiser": adamw, "attack": fgsm, "augment": jitter}


def own_run(parts=PARTS, out=None, **settings):
    if "model" in parts:
        settings["width"] = oatlab.Config.width
    return oatlab.Run(tiny.config(**settings), tiny.target(), tiny.ood(), out=out, **parts)


def two_batches():
    target = tiny.images(6)
    return target.images.double() / 255, target.labels, tiny.ood(3).images.double() / 255


@pytest.mark.parametrize("attack", [None, fgsm])
@pytest.mark.parametrize("alpha", [0, 1, 2.5])
def test_oat_loss_is_the_naive_loss(alpha, attack):
    (x, y, x_ood), model = two_batches(), tiny.network().double()
    naive, both = copy.deepcopy(model), torch.cat([x, x_ood])
    if attack:
        rows = torch.cat([torch.eye(K)[y], torch.full((3, K), 1 / K)]).double()
        both = fgsm(copy.deepcopy(model).eval(), both, rows).detach()
    logits = naive(both)
    expected = F.cross_entropy(logits[:6], y) / 2 - alpha / 2 * logits[6:].log_softmax(1).mean()
    loss = oatlab.oat_loss(model, x, y, x_ood, alpha, attack)
    expected.backward(), loss.backward()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(model.state_dict(), naive.state_dict())  # BatchNorm saw one batch
    for ours, theirs in zip(model.parameters(), naive.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)


@pytest.mark.parametrize("with_ood", [True, False])
def test_oat_loss_is_the_loss_of_a_run(with_ood):
    run = tiny.run(with_ood, alpha=2)
    batch, n = tiny.next_batch(run), 4 if with_ood else 8

    def attack(model, x, t):
        return Attack(8 / 255, 2, 8 / 255)(model, x, t, start=batch.start)

    x, y, x_ood = batch.images[:n], batch.labels[:n].argmax(1), batch.images[n:]
    loss = oatlab.oat_loss(copy.deepcopy(run.model), x, y, x_ood if with_ood else None, 2, attack)
    run.step()
    assert run.history["loss"] == [pytest.approx(loss.item())]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, y, o: (x, y - 1, o), "unlabelled"),
        (lambda x, y, o: (x, y + 1, o), "one logit a class"),
        (lambda x, y, o: (x, y[:2], o), "one class index"),
        (lambda x, y, o: (x, y, [o, y]), "only the images"),
        (lambda x, y, o: (x, y, o.byte()), "255"),
        (lambda x, y, o: (x, y, o[:, :1]), "same transform"),
        (lambda x, y, o: (x, y, o, -1), "alpha"),
        (lambda x, y, o: (x, y, o, 1, "pgd"), "Attack"),
        (lambda x, y, o: (x, y, o, 1, lambda model, x, t: (x, t)), "attacked images"),
        (lambda x, y, o: (x - 0.5, y, o, 1, fgsm), r"\[0, 1\]"),
    ],
)
def test_oat_loss_names_a_mistake(spoil, message):
    with pytest.raises(UserError, match=message):
        oatlab.oat_loss(tiny.without_batchnorm(), *spoil(*two_batches()))


def test_the_loop_in_the_docs_learns():
    page = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    code = re.search(r"in your own loop.*?```python\n(.*?)```", page, re.S)[1]
    data, model = tiny.images(32), tiny.network()
    loader = DataLoader(TensorDataset(data.images / 255, data.labels), 8)
    ood_loader = DataLoader(TensorDataset(tiny.ood(9).images / 255, torch.zeros(9)), 4)
    names = {"model": model, "loader": loader, "test_loader": loader, "ood_loader": ood_loader}
    arguments = data.images / 255, data.labels, None
    before = oatlab.oat_loss(model, *arguments)
    exec(code, names)
    assert oatlab.oat_loss(model, *arguments) < before


def test_a_batch_whose_weights_leave_alpha_out_is_refused():
    batch = Batch(torch.zeros(4), torch.zeros(4), None, (2, 2, 0), (0.5, 1.5, 0), 3.0)
    assert weigh(torch.ones(4), batch) == 2
    with pytest.raises(UserError, match=r"1\.5"):
        dataclasses.replace(batch, weights=(0.5, 0.5, 0))
    with pytest.raises(UserError, match="weights"):
        dataclasses.replace(tiny.next_batch(tiny.run()), alpha=3)
    assert tiny.next_batch(tiny.run(weights=(0.5, 0.25, 0), alpha=2)).weights == (0.5, 0.5, 0)


def test_an_own_optimiser_takes_its_steps_at_the_scheduled_share_of_each_rate():
    def by_groups(weights):
        return torch.optim.AdamW([{"params": weights[:2], "lr": 1e-4}, {"params": weights[2:]}])

    parts = {"model": tiny.without_batchnorm, "optimiser": by_groups}
    run = own_run(parts, steps=4, schedule="step")
    copies = [nn.Parameter(weight.detach().clone()) for weight in run.model.parameters()]
    theirs = by_groups(copies)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(theirs, [2, 3])
    while not run.finished:
        run.step()
        for twin, weight in zip(copies, run.model.parameters(), strict=True):
            twin.grad = weight.grad
        theirs.step(), scheduler.step()
    torch.testing.assert_close(list(run.model.parameters()), copies, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "settings", [{}, {"method": "trades"}, {"mixing": "mixup"}, {"accumulate": 2}]
)
def test_a_run_of_own_parts_resumes_and_forks_bit_for_bit(tmp_path, settings):
    python_state = random.getstate()
    whole = own_run(**settings).train(progress=False)
    assert random.getstate() == python_state
    random.random(), np.random.rand()
    twin = own_run(out=tmp_path, **settings).train(until=5, progress=False).fork()
    for run in (own_run(out=tmp_path, **settings), twin):
        assert run.steps_done == 5
        assert tiny.same_weights(run.train(progress=False).model, whole.model)
        assert repr(run.history) == repr(whole.history)


def test_a_run_of_own_parts_is_the_same_under_the_panel():
    shown = own_run()
    oatlab.live(shown)
    assert tiny.same_weights(shown.model, own_run().train(progress=False).model)


def test_a_fork_trains_its_own_weights_when_the_optimiser_names_the_originals():
    model = tiny.network()
    run = own_run({"model": model, "optimiser": lambda _: adamw(model.classifier.parameters())})
    run.step()
    twin, before = run.fork().fork(), copy.deepcopy(model)
    twin.step()
    assert tiny.same_weights(model, before)
    run.step()
    assert tiny.same_weights(model, twin.model)


def test_a_function_as_the_attack_gives_the_update_of_the_same_attack_as_an_objective():
    def objective(model, batch, _):
        images = fgsm(copy.deepcopy(model).eval(), batch.images.clone(), batch.labels).detach()
        return F.cross_entropy(model(images), batch.labels, reduction="none")

    one, other = (
        own_run({"model": tiny.network().double(), **part}, accumulate=2).train(3, False).model
        for part in ({"attack": fgsm}, {"objective": objective})
    )
    torch.testing.assert_close(one.state_dict(), other.state_dict())


def test_an_l2_attack_trains_and_validates_in_l2():
    run = own_run({"attack": Attack(0.5, 2, 0.3, norm="l2")}, steps=60, eps=0).train(progress=False)
    report = oatlab.evaluate(run.model, run.data.validation, ["pgd10", "cw10"], 0.5, norm="l2")
    assert 0 < run.validation["robust"][-1] == report.accuracy["worst"] < report.accuracy["clean"]


def test_an_augmentation_draws_afresh_for_each_image():
    batch = tiny.next_batch(own_run({"augment": lambda image: 0 * image + torch.rand(())}))
    assert len(batch.images.unique()) == 8


def test_own_parts_are_keys_of_an_arm_and_serve_the_teacher():
    arms = {"own": {**PARTS, "unlabelled": tiny.ood(20)}, "kit": {"attack": "nfgsm"}}
    found = oatlab.compare(tiny.config(), tiny.target(), arms, seeds=1, attacks=[])
    own, kit = found.runs["inputs"]
    assert own["attack"].startswith("fgsm") and "attack" not in kit


@pytest.mark.parametrize(
    ("parts", "settings", "message"),
    [
        ({"model": tiny.network}, {"normalise": "per-image"}, "normalise"),
        ({"optimiser": adamw}, {"learning_rate": 0.5}, "learning_rate"),
        ({"optimiser": adamw}, {"nesterov": True}, "nesterov"),
        ({"attack": fgsm}, {"attack_steps": 7}, "attack_steps"),
        ({"attack": fgsm}, {"method": "standard"}, "no attack"),
        ({"augment": jitter}, {"augment": False}, "augment"),
        ({"augment": lambda x: (x - 0.5) / 0.25}, {}, r"\[0, 1\]"),
        ({"augment": lambda x: x[..., :4]}, {}, "shape"),
        ({"optimiser": "adamw"}, {}, "lambda parameters"),
        ({"optimiser": lambda _: adamw(tiny.network().parameters())}, {}, "not those"),
    ],
)
def test_a_setting_or_part_that_would_not_act_is_refused(parts, settings, message):
    with pytest.raises(UserError, match=message):
        own_run(parts, **settings).step()


def test_a_setting_that_agrees_with_the_optimiser_is_taken():
    run = own_run({"optimiser": adamw}, learning_rate=1e-2, schedule="constant")
    run.step()
    assert run.history["learning_rate"] == [1e-2]


@pytest.mark.parametrize(
    "change", [{"optimiser": lambda weights: torch.optim.AdamW(weights, 0.5)}, {"attack": None}]
)
def test_other_parts_cannot_resume_a_run(tmp_path, change):
    own_run(out=tmp_path).train(until=2, progress=False)
    with pytest.raises(UserError, match=f"{next(iter(change))} was"):
        own_run(PARTS | change, out=tmp_path)


def test_a_stored_run_is_read_with_no_data_and_its_writer_goes_on(tmp_path):
    run = own_run(out=tmp_path, validate_every=2).train(until=6, progress=False)
    found = oatlab.Run.load(tmp_path)
    assert (found.config, found.history, repr(found)) == (run.config, run.history, repr(run))
    assert (found.validation, found.best_step) == (run.validation, run.best_step)
    assert tiny.same_weights(found.model, run.model)
    assert tiny.same_weights(found.best_model(), run.best_model())
    with pytest.raises(UserError, match=r"target=\.\.\., ood=\.\.\., optimiser=\.\.\."):
        found.train()
    assert run.train(progress=False).finished
    with pytest.raises(UserError, match="holds no run"):
        oatlab.Run.load(tmp_path / "elsewhere")


def test_a_stored_run_of_an_own_model_is_read_into_that_model(tmp_path):
    run = tiny.run(model=tiny.without_batchnorm, out=tmp_path).train(progress=False)
    with pytest.raises(UserError, match="model="):
        oatlab.Run.load(tmp_path).best_model()
    assert tiny.same_weights(
        oatlab.Run.load(tmp_path, model=tiny.without_batchnorm).model, run.model
    )


@pytest.mark.parametrize("way", ["extend", "load", "config"])
def test_a_finished_run_takes_more_steps_as_if_it_had_never_stopped(tmp_path, way):
    run = own_run(out=tmp_path, steps=6, schedule="constant").train(progress=False)
    if way == "config":
        run = own_run(out=tmp_path, steps=10, schedule="constant")
    else:
        run = (
            run
            if way == "extend"
            else oatlab.Run.load(tmp_path, tiny.target(), tiny.ood(), **PARTS)
        )
        run.extend(4)
    run.train(progress=False)
    whole = own_run(steps=10, schedule="constant").train(progress=False)
    assert tiny.same_weights(torch.load(tmp_path / "model.pt"), whole.model)
    assert oatlab.Run.load(tmp_path).history == whole.history


def test_named_data_load_by_themselves_and_a_result_says_that_its_run_was_extended(tmp_path):
    config = tiny.config(steps=2, method="standard")
    oatlab.Run(config, oatlab.load("planted", 8), oatlab.load("noise"), out=tmp_path).train()
    run = oatlab.Run.load(tmp_path).extend(2).train()
    assert run.history["step"] == [1, 2, 3, 4]
    assert "step 2" in record(run, [], size=8)["warnings"][0]


def test_a_block_of_zeros_in_a_checkpoint_is_found_and_nothing_is_overwritten(tmp_path):
    tiny.run(out=tmp_path).train(progress=False)
    file, model = tmp_path / "checkpoint.pt", (tmp_path / "model.pt").read_bytes()
    good = file.read_bytes()
    for place in range(0, len(good) - 512, len(good) // 16):
        file.write_bytes(good[:place] + bytes(512) + good[place + 512 :])
        with pytest.raises(UserError, match=r"checkpoint\.pt is damaged.*model\.pt"):
            tiny.run(out=tmp_path).train()
    assert (tmp_path / "model.pt").read_bytes() == model


def test_numpy_values_and_generators_are_taken_as_plain_ones(tmp_path):
    plain = {"schedule": "step", "nesterov": True, "milestones": (0.25, 0.5), "method": "trades"}
    odd = {
        "schedule": np.str_("step"),
        "nesterov": np.True_,
        "milestones": (np.float32(n / 4) for n in (1, 2)),
        "method": enum.Enum("Method", {"A": "trades"}, type=str).A,
        "alpha": torch.tensor(1.0),
    }
    run = tiny.run(out=tmp_path, **odd).train(until=1, progress=False)
    assert repr(run.config) == repr(tiny.config(**plain, mirror=False))
    assert tiny.run(out=tmp_path, **plain).steps_done == 1


@pytest.mark.parametrize(
    "flag",
    [
        "--width=100000",
        "--learning-rate=1e39",
        "--weight-decay=1e39",
        "--batch-size=1000000000",
        "--model=wrn-10-9999",
    ],
)
def test_a_setting_past_its_limit_gets_one_message(flag, capsys):
    assert main(["train", "--target", "planted", flag]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_bf16_on_a_cpu_without_it_gets_a_warning(monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: False, raising=False)
    with pytest.warns(OatlabWarning, match="slower"):
        tiny.run(precision="bf16")
