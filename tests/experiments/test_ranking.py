"""`oatlab score`: the ranking, and what it says of its own worth."""

import json

import numpy as np
import pytest
import tiny
import torch
from scipy import stats

import oatlab
from oatlab.cli import main, score, train
from oatlab.data import planted
from oatlab.experiments import ranking
from oatlab.training.config import training_attack
from studies import scores, sources


@pytest.fixture
def short(monkeypatch):
    def run(config, target):
        return oatlab.Run(
            config.replace(width=4, batch_size=8, steps=40, validate_every=40), target
        )

    monkeypatch.setattr(ranking, "Run", run)
    monkeypatch.setattr(ranking, "SCORED", 50)


def test_it_gives_the_score_that_was_recorded_whatever_the_batches():
    judge, ood = scores.Judge(tiny.network().double(), tiny.images(70)), tiny.ood(150)
    wanted, its = (ranking.gradient(judge.model, it, tiny.CLASSES) for it in (judge.held_out, ood))
    torch.testing.assert_close(its @ wanted, scores.alignment(judge, judge.pixels(ood)).mean())


def test_the_command_exists_because_its_score_met_the_protocol():
    record = oatlab.recorded("scores")
    assert training_attack(record.config("cifar10/baseline")) == ranking.ATTACK
    assert sources.chosen_score() == "alignment"
    for real in (False, True):
        rows = ranking.sources(record, ranking.REPORT_ON, real)
        assert len(rows) == (6 if real else 8)
        ours, *rivals = (
            ranking.agreement(record, it.__name__, rows).value
            for it in (scores.alignment, *scores.RIVALS)
        )
        assert ours > max(rivals)


def test_the_interval_of_a_correlation_covers_the_truth():
    rng, truth = np.random.default_rng(0), 6 / np.pi * np.arcsin(0.6 / 2)  # Spearman's, of a normal
    draws = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], (500, 8))
    found = [ranking.spearman(*draw.T) for draw in draws]
    assert 0.93 < np.mean([it.low <= truth <= it.high for it in found]) < 0.99
    assert found[0].value == pytest.approx(stats.pearsonr(*stats.rankdata(draws[0], axis=0).T)[0])
    perfect = ranking.spearman(range(6), range(6))
    assert 0 < perfect.low < perfect.value == perfect.high == pytest.approx(1)


def test_json_ranks_each_set_once_and_best_first(short, monkeypatch, capsys):
    sets = {
        "shapes": planted.shapes(),
        "others": planted.other_shapes(),
        "noise": oatlab.load("noise"),
        "blank": oatlab.load("blank"),
    }
    for module in (score, train):
        monkeypatch.setattr(module, "load", lambda name, size=None: sets[name])
    line = "score --target shapes --ood noise others --ood blank noise --json"
    assert main(line.split()) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert sorted(result["ranking"]) == ["blank", "noise", "others"]
    values = [result["scores"][name] for name in result["ranking"]]
    assert 1 >= values[0] > values[1] > values[2] >= -1
    assert result["trust"] and not [it for it in result["warnings"] if "guessing" not in it]
    assert "How far to trust it" in printed.err


def test_what_would_spoil_a_ranking_is_said_beside_it(short, monkeypatch, capsys):
    nine_in_ten = (torch.arange(400) % 10 == 0).long()
    alike = oatlab.ImageSet(tiny.images(400).images % 2, nine_in_ten)
    sets = {"alike": oatlab.Dataset(alike, tiny.images(2)), "few": oatlab.Dataset(tiny.ood(5))}
    for module in (score, train):
        monkeypatch.setattr(module, "load", lambda name, size=None: sets[name])
    assert main(["score", "--target", "alike", "--ood", "few", "--json"]) == 0
    printed = capsys.readouterr()
    for said in ("two or more", "few has only 5 images", "only 200 held-out", "guessing"):
        assert said in " ".join(json.loads(printed.out)["warnings"])
        assert printed.err.index(said) > printed.err.index("Alignment")


def test_the_trust_that_it_prints_is_the_records():
    rows = [row for row in oatlab.recorded("scores").rows.values() if row["ood"]][8:]
    values = [[run["values"] for run in row["runs"]] for row in rows]
    robust = np.array([[it["last"]["worst"] for it in row] for row in values]).mean(1)
    aligned = np.array([[it["extras"]["alignment"] for it in row] for row in values])
    each = [stats.spearmanr(column, robust).statistic for column in aligned.T]
    said = " ".join(ranking.trust())
    assert f"{min(each):.2f} to {max(each):.2f} with" in said
    assert f"only {100 * (robust.max() - robust.min()):.1f} points" in said


@pytest.mark.parametrize("mistake", ["--ood absent", "--device abacus", "--seed -1", "--size 0"])
def test_a_mistake_is_named_before_anything_trains(mistake, monkeypatch, capsys):
    monkeypatch.setattr(score, "rank", None)
    assert main(f"score --target noise --ood blank {mistake}".split()) == 2
    assert mistake.split()[1] in capsys.readouterr().err


def test_coverage_prefers_a_set_that_has_both_ends_of_the_shortcut(short):
    images = tiny.images(200, seed=5)
    dark, both = images.images[images.labels == 0], images.images[:50]
    sets = {"dark": oatlab.ImageSet(dark), "both": oatlab.ImageSet(both)}
    sets = {name: oatlab.Dataset(each) for name, each in sets.items()}
    assert list(ranking.rank(tiny.target(), sets, method="standard")) == ["both", "dark"]


def test_coverage_is_each_target_images_distance_to_its_nearest_neighbour():
    own, other = (ranking.features(tiny.network(), it) for it in (tiny.images(9), tiny.ood(5)))
    nearest = [min((mine - theirs).norm() for theirs in other) for mine in own]
    assert ranking.coverage(own, other) == pytest.approx(-np.mean(nearest), rel=1e-4)
