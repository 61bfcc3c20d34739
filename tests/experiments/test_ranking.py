"""`oatlab score`: the ranking, and what it says of its own worth."""

import json

import numpy as np
import pytest
import tiny
import torch
from scipy import stats

import oatlab
from oatlab.cli import main, score
from oatlab.data import planted
from oatlab.experiments import agreement, ranking, records
from oatlab.messages import OatlabWarning
from studies import scores, sources


@pytest.fixture
def short(monkeypatch):
    config = tiny.config(steps=40, train_size=250, val_size=100)
    monkeypatch.setattr(records.Record, "config", lambda self, row: config)
    monkeypatch.setattr(ranking, "SCORED", 50)


def test_it_gives_the_score_that_was_recorded_whatever_the_batches():
    judge, ood = scores.Judge(tiny.network().double(), tiny.images(70)), tiny.ood(150)
    wanted, its = (ranking.gradient(judge.model, it, tiny.CLASSES) for it in (judge.held_out, ood))
    torch.testing.assert_close(its @ wanted, scores.alignment(judge, judge.pixels(ood)).mean())


def test_the_command_exists_because_its_score_met_the_protocol():
    record = oatlab.recorded("scores")
    assert sources.chosen_score() == "alignment"
    for real in (False, True):
        rows = agreement.sources(record, agreement.REPORT_ON, real)
        assert len(rows) == (6 if real else 8)
        ours, *rivals = (
            agreement.agreement(record, it.__name__, rows).value
            for it in (scores.alignment, *scores.RIVALS)
        )
        assert ours > max(rivals)


def test_the_interval_of_a_correlation_covers_the_truth():
    rng, truth = np.random.default_rng(0), 6 / np.pi * np.arcsin(0.6 / 2)  # Spearman's, of a normal
    draws = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], (500, 8))
    found = [agreement.spearman(*draw.T) for draw in draws]
    assert 0.93 < np.mean([it.low <= truth <= it.high for it in found]) < 0.99
    assert found[0].value == pytest.approx(stats.pearsonr(*stats.rankdata(draws[0], axis=0).T)[0])
    perfect = agreement.spearman(range(6), range(6))
    assert 0 < perfect.low < perfect.value == perfect.high == pytest.approx(1)


def test_json_ranks_each_set_once_and_best_first(short, monkeypatch, capsys):
    sets = {
        "shapes": planted.shapes(),
        "others": planted.other_shapes(),
        "noise": oatlab.load("noise"),
        "blank": oatlab.load("blank"),
    }
    monkeypatch.setattr(score, "load", sets.__getitem__)
    line = "score --target shapes --ood noise others --ood blank noise --json"
    assert main(line.split()) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert sorted(result["ranking"]) == ["blank", "noise", "others"]
    values = [result["scores"][name] for name in result["ranking"]]
    assert 1 >= values[0] > values[1] > values[2] >= -1
    assert result["trust"] == agreement.trust() and "How far to trust it" in printed.err


def test_a_small_set_and_a_baseline_that_guesses_are_warned_of(short):
    images = tiny.images(60)
    target = oatlab.Dataset(oatlab.ImageSet(images.images * 0, images.labels), tiny.images(8))
    with pytest.warns(OatlabWarning) as warned:
        ranking.rank(target, {"few": oatlab.Dataset(tiny.ood(5))})
    said = " ".join(str(each.message) for each in warned)
    assert "few has only 5 images" in said and "guessing" in said


def test_a_missing_set_is_named_before_anything_trains(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(score, "rank", None)
    assert main(["score", "--target", "noise", "--ood", str(tmp_path / "absent")]) == 2
    assert "absent" in capsys.readouterr().err
