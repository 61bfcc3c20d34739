"""A run's figures on the test set, as result.json holds them, and its model read back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from oatlab import __version__, models
from oatlab.data import Dataset
from oatlab.evaluation import evaluate
from oatlab.files import write_text
from oatlab.messages import UserError
from oatlab.models.weights import read_tensors
from oatlab.training.config import Config
from oatlab.training.devices import describe
from oatlab.training.folder import check_format, read_checkpoint
from oatlab.training.run import Run

RESULT_FORMAT = 1


def record(
    run: Run,
    attacks: Sequence[str],
    *,
    eps: float | None = None,
    size: int | None = None,
    step_size: float | None = None,
    target: str | None = None,
    file_name: str = "result.json",
) -> dict[str, Any]:
    """Test the last and the best checkpoint. A folder's result for the same test is reused.

    `target` is the name or path under which `oatlab evaluate` can load the data again.
    """
    test = run.target.test
    assert test is not None
    eps = run.config.eps if eps is None else eps
    question = {
        "attacks": list(attacks),
        "eps": eps,
        "step_size": step_size,
        "size": min(size or len(test), len(test)),
        "fingerprint": test.fingerprint,
    }
    file = run.folder / file_name if run.folder else None
    if file and file.exists():
        stored = read_result(file)
        if (stored["test"], stored["step"]) == (question, run.steps_done):
            return stored

    last = best = evaluate(run.model, test, attacks, eps, size=size, step_size=step_size)
    if run.best_step != run.steps_done:
        model = run.best_model()
        best = evaluate(model, test, attacks, eps, size=size, step_size=step_size)
    result = {
        "format": RESULT_FORMAT,
        "step": run.steps_done,
        "accuracy": last.accuracy,
        "interval": last.interval,
        "best_step": run.best_step,
        "best_accuracy": best.accuracy,
        "best_interval": best.interval,
        "warnings": list(dict.fromkeys(last.warnings + best.warnings)),
        "test": question,
        "target": target or run.target.name,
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


def stored_run(folder: Path, best: bool) -> tuple[Config, str, dict[str, Any]]:
    """The settings, the target's name and the weights of the run in `folder`, finished or not."""
    weights = folder / ("best.pt" if best else "model.pt")
    if (folder / "result.json").exists() and weights.exists():
        result = read_result(folder / "result.json")
        return Config(**result["config"]), result["target"], read_tensors(weights)
    if not (folder / "checkpoint.pt").exists():
        raise UserError(f"{folder} holds no run. Name the folder given to `oatlab train --out`.")
    state = read_checkpoint(folder / "checkpoint.pt")
    chosen = (state["validation"]["best"] if best else None) or state["learner"]
    return Config(**state["identity"]["config"]), state["target"], chosen["model"]


def rebuild(config: Config, target: Dataset, weights: dict[str, Any]) -> nn.Module:
    classes, shape = len(target.classes), target.train.shape
    model = models.build(
        config.model, classes, shape, width=config.width, normalise=config.normalise
    )
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(
            f"The weights do not fit the model {config.model!r} for the {classes} classes of "
            f"{target.name}. Name the run's own data with --target; or, for a network of your own, "
            "load the weights into it and call oatlab.evaluate."
        ) from error
    return model.eval()
