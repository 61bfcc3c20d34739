"""A run's figures on the test set, as result.json holds them, and its model read back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from oatlab import __version__
from oatlab.data import ImageSet, as_target, fit
from oatlab.data.bias import SUFFIX, biased
from oatlab.evaluation import evaluate
from oatlab.evaluation.batches import predict
from oatlab.files import write_text
from oatlab.messages import UserError, warn
from oatlab.models.weights import read_tensors
from oatlab.training.config import Config, attack_batch_size
from oatlab.training.devices import describe
from oatlab.training.folder import check_format, read_checkpoint
from oatlab.training.inputs import describe_images, load_at, stored_network
from oatlab.training.run import Run

RESULT_FORMAT = 1


def record(
    run: Run,
    attacks: Sequence[str],
    *,
    eps: float | None = None,
    size: int | None = None,
    step_size: float | None = None,
    file_name: str = "result.json",
) -> dict[str, Any]:
    """Test the last and the best checkpoint. A folder's result for the same test is reused."""
    test = run.target.test
    assert test is not None
    eps = run.config.eps if eps is None else eps
    settings = {
        "attacks": list(attacks),
        "eps": eps,
        "step_size": step_size,
        "size": min(size or len(test), len(test)),
        "fingerprint": test.fingerprint,
    }
    file = run.folder / file_name if run.folder else None
    if file and file.exists():
        stored = read_result(file)
        if (stored["test"], stored["step"]) == (settings, run.steps_done):
            return stored

    options: dict[str, Any] = {
        "size": size,
        "step_size": step_size,
        "batch_size": attack_batch_size(run.config),
    }
    last = best = evaluate(run.model, test, attacks, eps, **options)
    if run.best_step != run.steps_done:
        best = evaluate(run.best_model(), test, attacks, eps, **options)
    result = {
        "format": RESULT_FORMAT,
        "step": run.steps_done,
        "accuracy": last.accuracy,
        "interval": last.interval,
        "best_step": run.best_step,
        "best_accuracy": best.accuracy,
        "best_interval": best.interval,
        "warnings": [
            *_extension_note(run),
            *_slider_warning(run),
            *dict.fromkeys(last.warnings + best.warnings),
        ],
        "test": settings,
        **run.identity,
        "oatlab": __version__,
        "torch": str(torch.__version__),
        "hardware": describe(run.device),
    }
    text = json.dumps(result, indent=2) + "\n"
    if file:
        write_text(file, text)
    return json.loads(text)


def read_result(file: Path) -> dict[str, Any]:
    try:
        result = json.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(
            f"{file} is damaged ({error}). Delete it, and the training command will write it again."
        ) from error
    check_format(file, result, RESULT_FORMAT)
    return result


def reopen(folder: Path, best: bool, source: str | None) -> tuple[Config, nn.Module, ImageSet]:
    """The settings, model and test images of the run in `folder`, finished or not.

    `source` names data to test on in place of the run's own.
    """
    about, weights = _stored(folder, best)
    model = stored_network(about, weights)
    if not (name := source or about["target"]):
        raise UserError("The run's data set has no name. Give its path with --target.")
    is_biased = about["target"].endswith(SUFFIX)
    if is_biased:  # Every sample of the two classes has the same test images.
        whole = load_at(source or name.removesuffix(SUFFIX), about["shape"])
        target = biased(whole, about["classes"], strength=0, size=2)
    else:
        target = as_target(load_at(name, about["shape"]))
    assert target.test is not None
    changed = describe_images(target.train) != about["inputs"]["target set"]
    if changed and source is None and not is_biased:
        warn(f"{name} is not the data that this run was trained on: its images have changed.")
    images = fit(target.test, about["shape"])
    if predict(model, images[:2]).shape[1] != len(target.classes):
        raise UserError(
            f"The run's weights do not fit the {len(target.classes)} classes of {name}. Name the "
            "data that it was trained on with --target."
        )
    return Config(**about["config"]), model, images


def _stored(folder: Path, best: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    weights = folder / ("best.pt" if best else "model.pt")
    if (folder / "result.json").exists() and weights.exists():
        return read_result(folder / "result.json"), read_tensors(weights)
    if not (folder / "checkpoint.pt").exists():
        raise UserError(f"{folder} holds no run. Name the folder given to `oatlab train --out`.")
    state = read_checkpoint(folder / "checkpoint.pt")
    chosen = (state["validation"]["best"] if best else None) or state["learner"]
    return state["identity"], chosen["model"]


def _extension_note(run: Run) -> list[str]:
    if not run.extended_at or run.config.schedule == "constant":
        return []
    return [
        f"This run had finished at step {run.extended_at[0]:,} and was given more, so its learning "
        "rates are not those of a run that was this long from the start."
    ]


def _slider_warning(run: Run) -> list[str]:
    """A run whose slider was moved is not the run that its `Config` describes."""
    if run.knob is None:
        return []
    planned, values = getattr(run.config, run.knob), run.history[run.knob]
    if all(value == planned for value in values):
        return []
    message = (
        f"{run.knob} was changed during this run: it lay between {min(values):g} and "
        f"{max(values):g}, where the settings say {planned:g}."
    )
    warn(message)
    return [message]
