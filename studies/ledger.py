"""Writing a run into its record. The record is the ledger: what it holds is not run again."""

import json
from typing import Any

import torch
from filelock import FileLock

from oatlab.experiments.records import FOLDER, MODELS, RECORD_FORMAT, read_record
from oatlab.files import write_text
from studies import bench
from studies.design import Arm, Study


def rows(name: str) -> dict[str, Any]:
    file = FOLDER / f"{name}.json"
    return read_record(file).rows if file.exists() else {}


def find(stored: dict[str, Any], arm: Arm, seed: int) -> dict[str, Any] | None:
    runs = stored.get(arm.name, {}).get("runs", ())
    return next((run for run in runs if run["seed"] == seed), None)


def add(name: str, study: Study, arm: Arm, entry: dict[str, Any]) -> None:
    with FileLock(bench.folder / "ledger.lock"):
        stored, seed = rows(name), entry["run"]["seed"]
        others = [run for run in stored.get(arm.name, {}).get("runs", ()) if run["seed"] != seed]
        stored[arm.name] = {
            "against": arm.against,
            "target": arm.setup.target,
            "ood": arm.setup.ood,
            "twist": arm.twist.name or None,
            "tested_on": "held-out training images" if arm.held_out else "test set",
            "aa_size": arm.setup.aa_size if arm.autoattack else None,
            "chosen": arm.chosen,
            "paper": arm.paper,
            **entry["row"],
            "runs": sorted([*others, entry["run"]], key=lambda run: run["seed"]),
        }
        ordered = {each.name: stored[each.name] for each in study.arms if each.name in stored}
        write_text(FOLDER / f"{name}.json", _text(name, study, ordered))
    for model, row in MODELS.items():
        if (name, arm.name, seed) == ("controls", row, 0):
            torch.save(bench.trained(arm, seed)["last"], FOLDER / f"{model}.pt")


def _text(name: str, study: Study, stored: dict[str, Any]) -> str:
    """JSON with a line for each row and each run, so that a change reads well in git."""
    head = {
        "format": RECORD_FORMAT,
        "name": name,
        "title": study.title,
        "command": f"python -m studies {name}",
        "notes": list(study.notes),
        "rows": stored,
    }
    text = json.dumps(head, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    text = text.replace('{"seed":', '\n  {"seed":')
    for row in stored:
        text = text.replace(f'"{row}":{{"against"', f'\n"{row}":{{"against"')
    return text + "\n"
