"""A run's figures on the test set, as result.json holds them."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from oatlab import __version__
from oatlab.data import ImageSet
from oatlab.evaluation import evaluate
from oatlab.messages import UserError, warn
from oatlab.models.weights import weights_fingerprint
from oatlab.training import checkpoint
from oatlab.training.config import attack_batch_size
from oatlab.training.devices import describe
from oatlab.training.fingerprint import fingerprint
from oatlab.training.run import Run
from oatlab.training.splits import RunData


def record(
    run: Run,
    attacks: Sequence[str],
    *,
    eps: float | None = None,
    norm: str = "linf",
    size: int | None = None,
    step_size: float | None = None,
    on: str = "test",
    file_name: str = "result.json",
) -> dict[str, Any]:
    """Test the last and the best weights as they are now, `on` the test or validation images.

    In a run's folder a test resumes, and one that was made of the same weights is not made again.
    """
    images = images_of(run.data, on)
    models = {"": run.model, "best_": run.best_model()}
    weights = [_hash_of(model) for model in models.values()]
    eps = run.config.eps if eps is None else eps
    test = {
        "attacks": list(attacks),
        "eps": eps,
        "norm": norm,
        "step_size": step_size,
        "size": min(size or len(images), len(images)),
        "fingerprint": images.fingerprint,
    }
    doubts = doubts_about(run)
    for stored in checkpoint.results(run.folder) if run.folder else ():
        if stored["step"] == run.steps_done and _is_same(stored, test, weights, images, models):
            return {**stored, "warnings": list(dict.fromkeys([*doubts, *stored["warnings"]]))}

    options: dict[str, Any] = {"size": size, "step_size": step_size, "norm": norm}
    options["batch_size"] = attack_batch_size(run.config)
    last = best = evaluate(run.model, images, attacks, eps, resume=run.folder, **options)
    if weights[0] != weights[1]:
        best = evaluate(models["best_"], images, attacks, eps, resume=run.folder, **options)
    result = {
        "format": checkpoint.RESULT_FORMAT,
        "step": run.steps_done,
        "accuracy": last.accuracy,
        "interval": last.interval,
        "best_step": run.best_step,
        "best_accuracy": best.accuracy,
        "best_interval": best.interval,
        "threat": last.threat,
        "warnings": list(dict.fromkeys([*doubts, *last.warnings, *best.warnings])),
        "test": test,
        "weights": weights,
        **run.description.as_dict(),
        "oatlab": __version__,
        "torch": str(torch.__version__),
        "hardware": describe(run.device),
    }
    if run.folder:
        checkpoint.write_result(run.folder, file_name, result)
    return json.loads(json.dumps(result))


def images_of(data: RunData, on: str) -> ImageSet:
    images = {"test": data.target.test, "validation": data.validation}.get(on)
    if images is None:
        raise UserError(f'on= is "test", or "validation" with a val_size above 0; not {on!r}.')
    return images


def _is_same(
    stored: dict[str, Any],
    test: dict[str, Any],
    weights: list[str],
    images: ImageSet,
    models: dict[str, nn.Module],
) -> bool:
    if stored["weights"] is not None:
        return (stored["test"], stored["weights"]) == (test, weights)
    # A result of format 1 has no hash of its weights. They must give its clean accuracies.
    return stored["test"] == {**test, "fingerprint": images.sampled_fingerprint} and all(
        evaluate(model, images, [], size=test["size"]).accuracy["clean"]
        == stored[f"{key}accuracy"]["clean"]
        for key, model in models.items()
    )


def _hash_of(model: nn.Module) -> str:
    """Of its weights, and of its layers and their settings, which an edit may change too."""
    return f"{weights_fingerprint(model)}-{fingerprint(model, model) or uuid.uuid4().hex}"


def doubts_about(run: Run) -> list[str]:
    """The run's doubts, and the ways in which it is not the run that its `Config` describes."""
    found = run.doubts
    if run.config.steps and not run.finished:
        found.append(f"This run is unfinished: step {run.steps_done:,} of {run.config.steps:,}.")
    if run.extended_at and run.config.schedule != "constant":
        found.append(
            f"This run had finished at step {run.extended_at[0]:,} and was given more, so its "
            "learning rates are not those of a run that was this long from the start."
        )
    if run.knob is None:
        return found
    planned, values = getattr(run.config, run.knob), run.history[run.knob]
    if any(value != planned for value in values):
        found.append(
            f"{run.knob} was changed during this run: it lay between {min(values):g} and "
            f"{max(values):g}, where the settings say {planned:g}."
        )
        warn(found[-1])
    return found
