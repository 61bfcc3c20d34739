import pytest
import tiny
from scipy import stats

import oatlab
from oatlab import objectives
from oatlab.messages import UserError


def test_differences_are_paired_by_seed_and_match_scipy():
    arms = {"baseline": {}, "OAT": {"ood": tiny.ood(), "alpha": 3}}
    found = oatlab.compare(tiny.config(method="standard", steps=30), tiny.target(), arms, seeds=3)
    alone = tiny.run(method="standard", steps=30, alpha=3, seed=2).train(progress=False)
    assert (
        found.values("OAT")[2]
        == oatlab.evaluate(alone.model, alone.target.test, []).accuracy["clean"]
    )
    for checkpoint in ("last", "best"):
        ours, theirs = (found.values(arm, "clean", checkpoint) for arm in ("OAT", "baseline"))
        _, low, high = difference = found.difference("OAT", "clean", checkpoint)
        assert (low, high) == pytest.approx(
            tuple(stats.ttest_rel(ours, theirs).confidence_interval())
        )
        assert str(difference) in str(found)


@pytest.mark.filterwarnings("ignore:The model hides its gradient")  # twelve steps can kill a ReLU
def test_a_students_model_and_objective_work_and_finished_runs_are_skipped(tmp_path):
    model, calls = tiny.without_batchnorm(), []
    before = {name: value.clone() for name, value in model.state_dict().items()}

    def doubled(model, batch, attack):
        calls.append(1)
        return 2 * objectives.adversarial(model, batch, attack)

    arms = {"a/b": {"model": model}, "a?b": {"model": model, "objective": doubled}}
    one, again = (
        oatlab.compare(tiny.config(), tiny.target(), arms, seeds=1, out=tmp_path) for _ in "12"
    )
    assert len(calls) == 12
    assert one.results == again.results
    assert tiny.same_weights(before, model)
    assert "one seed" in str(one)


@pytest.mark.parametrize(
    ("arms", "options", "message"),
    [
        ({"a": {}, "b": {"odd": None}}, {}, "no setting 'odd'"),
        ({"a": None}, {}, "maps names to settings"),
        ({"a": {}}, {"seeds": [1, 1]}, "repeats"),
        ({"a": {}}, {"attacks": ["pdg20"]}, "no attack"),
    ],
)
def test_mistakes_are_named_before_any_training(arms, options, message, capsys):
    with pytest.raises(UserError, match=message):
        oatlab.compare(tiny.config(), tiny.target(), arms, **options)
    assert capsys.readouterr().out == ""


def test_the_frame_and_the_plot_hold_every_seed_and_names_stay_text():
    arms = {"$5_$10": {}, "a|b <i>": {"ood": tiny.ood()}}
    found = oatlab.compare(tiny.config(method="standard"), tiny.target(), arms, seeds=[7, 3])
    lines = found.frame().query("checkpoint == 'last' and metric == 'clean'")
    assert lines[["arm", "seed"]].to_numpy().tolist() == [[a, s] for a in arms for s in (7, 3)]
    stored = [result["accuracy"]["clean"] for arm in arms for result in found.results[arm]]
    assert lines["value"].tolist() == stored
    figure = found.plot()
    figure.canvas.draw()
    drawn = [x / 100 for line in figure.axes[0].lines for x in line.get_xdata()]
    assert drawn == pytest.approx(stored)
    assert r"a\|b \<i\>" in found._repr_markdown_()
