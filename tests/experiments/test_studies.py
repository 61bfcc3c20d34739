"""The code that makes the records, on tiny data."""

import dataclasses
import functools

import pytest
import tiny
import torch

import oatlab
from oatlab import objectives
from oatlab.attacks import Attack
from oatlab.experiments import recipe, records, reproduce, sweeps
from oatlab.training import splits
from oatlab.training.batches import Sampler
from studies import __main__ as runner
from studies import bench, ideas, ledger, search
from studies.design import Arm, NotReady, Study


@pytest.fixture
def study(tmp_path, monkeypatch):
    def load(name, size=None):
        return tiny.target(200) if name == "cifar10" else oatlab.Dataset(tiny.ood())

    for module in (bench, sweeps):
        monkeypatch.setattr(module, "load", load)
    for module in (bench, ledger, records):
        monkeypatch.setattr(module, "folder" if module is bench else "FOLDER", tmp_path)
    monkeypatch.setattr(sweeps, "missing_data", lambda plan: {})
    monkeypatch.setattr(bench, "HELD_OUT", 40)
    monkeypatch.setattr(bench, "_target", functools.cache(bench._target.__wrapped__))
    plan = recipe("controls", "quick", rows=["pgd", "oat"], seeds=2)
    arms = [Arm(row.name, row.setup, "pgd" if row.setup.ood else None) for row in plan.rows]
    monkeypatch.setitem(runner.STUDIES, "pair", lambda: Study("A pair", arms, range(2)))
    return plan, arms


def finish(*names):
    failed, jobs = set(), 0
    while runner.do_next(list(names), "too", failed):
        jobs += 1
    assert not failed
    return jobs


def test_a_record_holds_what_reproduce_gives_and_is_resumed(study, tmp_path):
    assert [finish("pair=*:0"), finish("pair"), finish("pair")] == [2, 2, 0]
    record = oatlab.recorded("pair")
    for row, outcomes in reproduce(study[0], tmp_path / "theirs").items():
        for checkpoint in ("best", "last"):
            for metric in ("clean", "pgd20", "cw20"):
                theirs = [outcome.values[checkpoint][metric] for outcome in outcomes]
                assert record.values(row, metric, checkpoint) == pytest.approx(theirs)
        assert [it["robust"] for it in record.curves(row)] == [o.curves["robust"] for o in outcomes]


def test_held_out_images_are_neither_trained_on_nor_from_the_test_set(study):
    arm = dataclasses.replace(study[1][0], held_out=True)
    target, held_out = bench.target_of(arm), bench.tested_on(arm, 1)

    def pixels(images):
        return {image.numpy().tobytes() for image in images.images}

    train, validation = map(pixels, splits.split(bench.config_of(arm, 1), target))
    assert len(held_out) == 40
    assert pixels(held_out) <= pixels(target.train) - train - validation


def test_nothing_is_confirmed_before_its_search_is_whole(study):
    with pytest.raises(NotReady):
        search.chosen_setting("a")


def test_a_stage_that_cannot_start_names_the_one_that_it_waits_for(study, tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "hardware", {})
    monkeypatch.setattr(bench, "commit", "")
    monkeypatch.setattr("sys.argv", ["studies", "confirm-s", "--out", str(tmp_path), "--commit=0"])
    with pytest.raises(SystemExit, match="results of screen-s"):
        runner.main()


@pytest.mark.parametrize("kind", "as")
def test_every_family_may_choose_from_the_same_schedules(kind):
    for setting in search.SETTINGS[kind]:
        arms = list(search.arms(kind, setting))
        assert all(arm.held_out for arm in arms)
        for family in search.FAMILIES:
            steps = {arm.setup.config.steps for arm in arms if f"/{family}/" in arm.name}
            assert steps == set(setting.lengths)


@pytest.mark.parametrize("idea", ideas.OBJECTIVES, ids=lambda idea: idea.__name__)
def test_an_idea_changes_one_half_of_the_batch_and_costs_no_more_passes(idea):
    model, seen = tiny.without_batchnorm(), []
    model.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    sources = tiny.images(40), tiny.ood(), None
    batch = Sampler(tiny.config(batch_size=32), sources, tiny.CLASSES, model).draw(0, 1, 0)
    attack = Attack(8 / 255, 2, 8 / 255)
    plain, passes = objectives.adversarial(model, batch, attack), sum(seen)
    ours = idea(model, batch, attack)
    same = [torch.allclose(a, b) for a, b in zip(ours.chunk(2), plain.chunk(2), strict=True)]
    assert same == ([False, True] if idea is ideas.margin_on_target else [True, False])
    assert sum(seen) == 2 * passes
