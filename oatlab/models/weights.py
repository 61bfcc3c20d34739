"""Copying weights, and reading them from files without running any code that they hold."""

import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from oatlab.messages import UserError, warn
from oatlab.models.wide_resnet import WideResNet

_UNREADABLE = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, safetensors.SafetensorError),
    *(RuntimeError, EOFError, LookupError, ValueError, OSError),
)
_ADVICE = "Copy it again, or save its weights with torch.save(model.state_dict(), path)."

# TRADES' name for each layer, and ours.
_OUTER = {"conv1": "stem", "bn1": "activate.0", "fc": "classifier"}
_INNER = {
    "bn1": "activate.0",
    "conv1": "residual.0",
    "bn2": "residual.1",
    "conv2": "residual.3",
    "convShortcut": "shortcut",
}


def snapshot(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """A plain copy of the weights, on the CPU."""
    return {
        name: value.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, value in model.state_dict().items()
    }


def read_tensors(path: str | Path, advice: str = _ADVICE, own: bool = False) -> dict[str, Any]:
    """Load a dictionary of tensors and plain values onto the CPU. An `own` file is trusted."""
    if not Path(path).is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    try:
        if Path(path).suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        if not own and torch.__version__ < "2.10":
            warn(
                f"Before torch 2.10, a crafted file can run code as it loads, and this is "
                f"{torch.__version__}. Open files such as {path} only from people you trust."
            )
        # torch.save writes a zip file with a CRC-32 of each tensor, which torch.load never reads.
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if member := archive.testzip():
                    raise zipfile.BadZipFile(f"{member} fails its checksum")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except _UNREADABLE as error:
        raise UserError(
            f"{path} is damaged, or holds more than tensors and plain values, and was not loaded. "
            + advice
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a {type(content).__name__}, not a state dict of weights.")
    return content


def load_trades(path: str | Path) -> WideResNet:
    """Load a wide ResNet saved by the code of TRADES, RST or OAT, reading its size off the file."""
    content = read_tensors(path)
    state = {}
    for key, value in content.get("state_dict", content).items():
        layer, _, kind = str(key).removeprefix("module.").rpartition(".")
        if layer in _OUTER:
            layer = _OUTER[layer]
        elif found := re.fullmatch(r"block([123])\.layer\.(\d+)\.(\w+)", layer):
            layer = f"stages.{int(found[1]) - 1}.{found[2]}.{_INNER.get(found[3])}"
        elif layer.startswith("sub_block1."):  # TRADES builds this stage and never calls it.
            continue
        state[f"{layer}.{kind}"] = value
    try:
        classes, features = state["classifier.weight"].shape
        blocks = {key.split(".")[2] for key in state if key.startswith("stages.0.")}
        shape = (state["stem.weight"].shape[1], 32, 32)
        with torch.random.fork_rng(devices=[]):
            model = WideResNet(classes, shape, 6 * len(blocks) + 4, features // 64, "none")
        model.load_state_dict(state)
    except (KeyError, RuntimeError) as error:
        raise UserError(
            f"{path} is not a wide ResNet in TRADES' format (keys conv1, block1.layer.0.bn1, ..., "
            "fc). For another architecture, build the model and call its load_state_dict."
        ) from error
    return model.eval()
