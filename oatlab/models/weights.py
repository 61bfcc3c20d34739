"""Copying weights, and reading them from files without running any code that they hold."""

import hashlib
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from oatlab.messages import UserError
from oatlab.models import unpickling
from oatlab.models.wide_resnet import WideResNet

_UNREADABLE = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, safetensors.SafetensorError),
    *(RuntimeError, EOFError, LookupError, ValueError, OSError, TypeError, AttributeError),
)
_ADVICE = "Copy it again, or save its weights with torch.save(model.state_dict(), path)."
# Before this release, a crafted file could run code despite weights_only (CVE-2026-24747).
SAFE_TORCH = "2.10"
_CONTAINERS = ("state_dict", "model_state_dict", "model", "net")  # where checkpoints keep weights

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


def weights_fingerprint(model: torch.nn.Module) -> str:
    """A hash of the model's parameters and buffers, whatever their device and memory layout."""
    digest = hashlib.sha256()
    for name, value in {**dict(model.named_buffers()), **model.state_dict()}.items():
        if isinstance(value, torch.Tensor) and not value.is_quantized:
            digest.update(f"{name} {value.dtype} {tuple(value.shape)}".encode())
            digest.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        else:  # a layer's extra state
            digest.update(f"{name} {value!r}".encode())
    return digest.hexdigest()[:16]


def read_weights(path: str | Path) -> dict[str, Any]:
    """The state dict in a file from elsewhere, without the names that wrappers have added."""
    if torch.__version__ < SAFE_TORCH and Path(path).suffix != ".safetensors":
        raise UserError(
            f"{path} was not opened: in torch {torch.__version__}, a crafted file can run code as "
            f"it loads. Install torch {SAFE_TORCH} or newer, or use a .safetensors file."
        )
    content = read_tensors(path)
    state = next((content[it] for it in _CONTAINERS if isinstance(content.get(it), dict)), content)
    # torch.compile may wrap any layer. DataParallel, Lightning and AveragedModel wrap them all.
    state = {str(key).replace("_orig_mod.", ""): value for key, value in state.items()}
    state.pop("n_averaged", None)
    while len({key.partition(".")[0] for key in state}) == 1 and all("." in key for key in state):
        state = {key.partition(".")[2]: value for key, value in state.items()}
    return state


def read_tensors(path: str | Path, advice: str = _ADVICE) -> dict[str, Any]:
    """Load a dictionary of tensors and plain values onto the CPU."""
    if not Path(path).is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    try:
        if Path(path).suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        # torch.save writes a zip file with a CRC-32 of each tensor, which torch.load never reads.
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if member := archive.testzip():
                    raise zipfile.BadZipFile(f"{member} fails its checksum")
        if torch.__version__ < SAFE_TORCH:
            content = unpickling.load(path)
        else:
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
    state = {}
    for key, value in read_weights(path).items():
        layer, _, kind = key.rpartition(".")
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
