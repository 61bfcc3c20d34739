"""A stored run is reused if, and only if, nothing that could change its result has changed."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from torch import nn
from torchvision.transforms import v2

import oatlab
from oatlab import Run, UserError
from oatlab.cli import main
from oatlab.training.fingerprint import fingerprint
from oatlab.training.results import record
from training.test_long_runs import ENVIRONMENT

CELL = """
import dataclasses, functools, numpy as np, torch
from torchvision.transforms import v2

WEIGHT, TABLE, NAMES, log = 2.0, np.arange(3), {"cat", "dog", "fox"}, []

@dataclasses.dataclass
class Settings:
    floor: float = 0.0

class Head(torch.nn.Linear):
    @property
    def gain(self):
        return 3

    def forward(self, x):
        return self.gain * super().forward(x)

class Attacker:
    def __init__(self, eps):
        self.eps = eps

    @torch.no_grad()
    def perturb(self, x):
        return x.clamp(min=0) + self.eps + sum(options.w for _ in x)

class Options(dict):
    __getattr__ = dict.__getitem__

perturb, options = Attacker(0.01).perturb, Options(w=1)

@functools.cache
def helper(value):
    return [value + 1 for _ in NAMES]

@torch.no_grad()
def part(x, settings=Settings()):
    "A docstring."
    log.append(x)
    x = perturb([x for _ in range(run.steps_done)])
    jitter = v2.ColorJitter(0.1)
    return WEIGHT * helper(x)[0] + TABLE[1] + settings.floor + Head(1, 1)(jitter(x))
"""


def of_cell(source):
    exec(source, names := {"__name__": "__main__"})
    return fingerprint(names["part"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("WEIGHT * helper", "WEIGHT + helper"),
        ("= 2.0", "= 2.5"),
        ("arange(3)", "arange(4)"),
        ('"fox"', '"hen"'),
        ("value + 1", "value + 2"),
        ("float = 0.0", "float = 0.5"),
        ("return 3", "return 4"),
        ("Jitter(0.1)", "Jitter(0.2)"),
        ("(min=0", "(max=0"),
        ("Attacker(0.01)", "Attacker(0.02)"),
        ("w=1", "w=3"),
    ],
)
def test_an_edit_anywhere_changes_the_fingerprint(old, new):
    assert of_cell(CELL) is not None and of_cell(CELL) != of_cell(CELL.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\nWEIGHT", "\n# moved down\n\nWEIGHT"),
        ("A docstring", "Another"),
        (", []", ", [7]"),
        ("\nWEIGHT", "\nx = run = 5\nWEIGHT"),
    ],
)
def test_comments_and_logs_do_not(old, new):
    assert of_cell(CELL) == of_cell(CELL.replace(old, new))


def test_a_new_process_gives_the_same_fingerprint():
    code = f"{CELL}\nfrom oatlab.training.fingerprint import *\nprint(fingerprint(part))"
    code = f"import ast\nfor node in ast.parse({code!r}).body: exec(ast.unparse(node))"
    printed = [
        subprocess.check_output([sys.executable, "-c", code], env=ENVIRONMENT | seed, text=True)
        for seed in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    ]
    assert printed[0] == printed[1] != "None\n"


def test_a_function_in_the_users_own_module_is_read(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    found = set()
    for factor in (1, 2, 2):
        (tmp_path / "my_losses.py").write_text(f"def scaled(x): return {factor} * x")
        found.add(of_cell("import my_losses\ndef part(x): return my_losses.scaled(x)"))
        del sys.modules["my_losses"]
    assert len(found) == 2


def scaled(model, batch, attack, weight=1.0):
    return weight * oatlab.objectives.standard(model, batch, attack)


def network(dropout=0.1):
    layers = nn.Flatten(), nn.BatchNorm1d(192), nn.Dropout(dropout), nn.Linear(192, tiny.CLASSES)
    return nn.Sequential(*layers)


def other_statistics(mean):
    model = network()
    model[1].running_mean += mean
    return model


PARTS = {
    "objective": lambda value: functools.partial(scaled, weight=value),
    "augment": lambda value: v2.Compose([v2.RandomInvert(value)]),
    "optimiser": lambda value: lambda weights: torch.optim.Adam(weights, betas=(value, 0.9)),
    "model": network,
    "sample_weights": lambda value: [value] * 40 + [1] * 40,
}
CONFIG = tiny.config(method="standard", width=oatlab.Config.width, steps=4)


@pytest.mark.parametrize(
    ("name", "make", "named"),
    [(name, make, name) for name, make in PARTS.items()]
    + [("model", other_statistics, "starting point")],
)
def test_a_part_with_other_settings_is_refused_and_an_equal_one_resumes(
    tmp_path, name, make, named
):
    Run(CONFIG, tiny.target(), out=tmp_path, **{name: make(0.1)}).train(until=2)
    with pytest.raises(UserError, match=f"{named} was"):
        Run(CONFIG, tiny.target(), out=tmp_path, **{name: make(0.5)})
    assert Run(CONFIG, tiny.target(), out=tmp_path, **{name: make(0.1)}).steps_done == 2


def test_a_model_that_was_trained_in_place_resumes_again_and_again(tmp_path):
    model = network()
    for until in (1, 2, 3):
        run = Run(CONFIG, tiny.target(), model=model, out=tmp_path)
        assert run.steps_done == until - 1
        run.train(until=until)
    assert Run(CONFIG, tiny.target(), model=network(), out=tmp_path).steps_done == 3


def test_a_part_that_cannot_be_read_is_never_reused(tmp_path):
    with (tmp_path / "log").open("w") as log:

        def noisy(model, batch, attack):
            print(len(batch.images), file=log)
            return scaled(model, batch, attack)

        Run(CONFIG, tiny.target(), objective=noisy, out=tmp_path / "run").train()
        with pytest.raises(UserError, match="cannot be compared"):
            Run(CONFIG, tiny.target(), objective=noisy, out=tmp_path / "run")


def test_compare_trains_a_changed_arm_beside_the_old_run(tmp_path, monkeypatch):
    def weights(value, out=tmp_path):
        arms = {"mine": {"objective": PARTS["objective"](value)}}
        return oatlab.compare(CONFIG, tiny.target(), arms, seeds=1, out=out).model("mine")

    first, second = weights(1.0), weights(0.5)
    assert tiny.same_weights(second, weights(0.5, None)) and not tiny.same_weights(first, second)
    monkeypatch.setattr(Run, "step", None)
    assert tiny.same_weights(weights(1.0), first) and tiny.same_weights(weights(0.5), second)


def test_looking_at_a_run_takes_nothing_and_an_edit_stays(tmp_path):
    live = tiny.run(out=tmp_path, method="standard").train(until=3)
    loaded = Run.load(tmp_path, tiny.target(), tiny.ood())
    frozen = loaded.model.classifier.weight.requires_grad_(False).zero_()
    assert loaded.device == live.device and len(loaded.train_set) == 40
    assert live.train(until=5).steps_done == 5
    with pytest.raises(UserError, match="gone on since"):
        loaded.train()
    loaded = Run.load(tmp_path, tiny.target(), tiny.ood())
    frozen = loaded.model.classifier.weight.requires_grad_(False).zero_()
    assert loaded.train().finished and loaded.model.classifier.weight is frozen
    assert not frozen.any()


def test_a_layer_that_the_optimiser_lacks_is_refused():
    run = tiny.run()
    run.model.classifier = nn.Linear(run.model.classifier.in_features, tiny.CLASSES)
    with pytest.raises(UserError, match="new run"):
        run.step()


def test_a_result_is_of_the_weights_as_they_are(tmp_path, capsys):
    config = CONFIG.replace(steps=60, width=4, train_size=200, batch_size=32, augment=False)
    run = Run(config, oatlab.load("planted"), out=tmp_path).train()
    before = record(run, [])["accuracy"]["clean"]
    run.model.classifier.weight.data.neg_()
    now = oatlab.evaluate(run.model, run.target.test, []).accuracy
    assert record(run, [])["accuracy"] == now and now["clean"] < before - 0.1
    run.model.normalise = nn.Sequential(run.model.normalise, nn.Threshold(9, 0))  # no weights
    assert (
        record(run, [])["accuracy"]
        == oatlab.evaluate(run.model, run.target.test, []).accuracy
        != now
    )
    run.model.normalise = run.model.normalise[0]
    run.extend(5).train(until=61)
    capsys.readouterr()
    assert main(["evaluate", str(tmp_path), "--attacks", "clean", "--json"]) == 0
    now = oatlab.evaluate(run.model, run.target.test, []).accuracy
    printed = json.loads(capsys.readouterr().out)
    assert printed["accuracy"] == now and "unfinished" in printed["warnings"][0]


def test_a_model_that_keeps_an_activation_resumes_and_is_compared(tmp_path):
    class Keeps(nn.Linear):
        def forward(self, x):
            self.last = super().forward(x.flatten(1))
            return self.last

    for steps_done in (0, 4):
        run = Run(CONFIG.replace(val_size=0), tiny.target(), model=Keeps(192, 4), out=tmp_path)
        assert run.steps_done == steps_done
        assert tiny.same_weights(run.train().best_model(), run.model)


def test_the_weights_that_a_function_loads_count(tmp_path):
    def build():
        model = tiny.without_batchnorm()
        model.load_state_dict(torch.load(tmp_path / "weights.pt"))
        return model

    torch.save(tiny.without_batchnorm().state_dict(), tmp_path / "weights.pt")
    Run(CONFIG, tiny.target(), model=build, out=tmp_path / "run").train()
    torch.save(tiny.without_batchnorm().state_dict(), tmp_path / "weights.pt")
    with pytest.raises(UserError, match="starting point"):
        Run(CONFIG, tiny.target(), model=build, out=tmp_path / "run")


def test_a_users_images_are_neither_cut_nor_mirrored_and_the_catalogues_are():
    ours, theirs = oatlab.load("planted"), tiny.target(1200)
    runs = [Run(oatlab.Config(val_size=0), target) for target in (ours, theirs)]
    assert [(len(run.train_set), run.config.mirror) for run in runs] == [
        (1000, True),
        (1200, False),
    ]
    ramp = torch.arange(8).view(1, 1, 1, 8) * 20 + tiny.images(80).images // 16 + 1
    sloping = oatlab.Dataset(
        oatlab.ImageSet(ramp.byte(), torch.arange(80) % 2), tiny.images(8, 1, classes=2)
    )
    for mirror in (None, True):
        batch = tiny.next_batch(Run(tiny.config(mirror=mirror, batch_size=32), sloping)).images
        assert (batch[:, 0, 4, 2] > batch[:, 0, 4, 5]).any() == bool(mirror)


def test_images_are_drawn_in_proportion_to_their_weights():
    weights = torch.tensor([6.0, 2.0, 0.0, 0.0])[tiny.target().train.labels]
    run = Run(tiny.config(batch_size=2000), tiny.target(), sample_weights=weights)
    shares = tiny.next_batch(run).labels.mean(0)
    assert shares.tolist() == pytest.approx([0.75, 0.25, 0, 0], abs=0.03)
    with pytest.raises(UserError, match="80 finite numbers"):
        Run(tiny.config(), tiny.target(), sample_weights=[1, 2])


def test_each_image_is_augmented_once_however_many_micro_batches():
    seen = []

    def augment(image):
        seen.append(1)
        return image

    Run(tiny.config(accumulate=4), tiny.target(), augment=augment).step()
    assert len(seen) == 8


def test_a_pause_does_not_change_the_best_checkpoint():
    paused, straight = (tiny.run(method="standard", steps=30, validate_every=30) for _ in "12")
    while not paused.finished:
        paused.advance()
        paused.validate()
    assert paused.best_step == straight.train().best_step


def users_images():
    """No test split, and made by arithmetic alone. Release 0.2.0 stored a run on them."""
    pixels = (torch.arange(60 * 3 * 8 * 8) ** 2 % 9973 % 256).view(60, 3, 8, 8).byte()
    return oatlab.Dataset(oatlab.ImageSet(pixels, torch.arange(60) % 3))


def test_a_released_run_keeps_its_split_its_defaults_and_its_objective(tmp_path):
    stored = Path(__file__).parent / "stored/users-images"
    config = oatlab.Config(method="standard", width=1, steps=6, batch_size=8, precision="fp32")
    shutil.copytree(stored, tmp_path / "run")
    for until in (4, 6):  # The second time, the checkpoint is in today's format.
        run = Run(config, users_images(), objective=scaled, out=tmp_path / "run").train(until)
    expected = torch.load(stored / "if-it-had-finished.pt", weights_only=True)
    torch.testing.assert_close(dict(run.model.state_dict()), expected, atol=1e-4, rtol=1e-3)
    assert "only the name of its objective" in record(run, [])["warnings"][0]
    with pytest.raises(UserError, match="objective was"):
        edited = functools.partial(scaled, weight=2)
        Run(config, users_images(), objective=edited, out=tmp_path / "run")
