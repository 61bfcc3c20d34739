"""Finds, on the CPU, what would fail on a GPU: mixed devices, NumPy, and (Apple's) float64."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

MIXED = "it mixes GPU and CPU tensors. Make new tensors with `device=`, taken from an argument."
NUMPY = "NumPy and SciPy cannot read a tensor there. Stay in PyTorch, or call `.cpu()` first."
FLOAT64 = "Apple's GPUs have no float64. Stay in float32."


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, nn.Module):
        return [*value.parameters(), *value.buffers()]
    if isinstance(value, list | tuple):
        return [tensor for it in value for tensor in tensors_in(it)]
    return [value] if isinstance(value, Tensor) else []


def on_gpu(value: Any) -> Any:
    """Mark the value's tensors as being on the simulated GPU."""
    for tensor in tensors_in(value):
        vars(tensor)["on_gpu"] = True
    return value


def is_on_gpu(value: Any) -> bool:
    return any("on_gpu" in vars(tensor) for tensor in tensors_in(value))


class SimulatedGpu(TorchFunctionMode):
    """Passes the mark from each operation's inputs to its results, and lists the faults.

    Any device but the string "cpu" counts as the GPU: `x.device`, or a notebook's `device`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.faults: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        inputs = tensors_in([*args, *kwargs.values()])
        moves_to = {"to": args[1:], "type_as": args[1:], "cpu": ["cpu"], "cuda": ["cuda"]}
        places = [*moves_to.get(name, []), kwargs.get("device")]
        place = next((it for it in places if isinstance(it, str | torch.device | Tensor)), None)
        result = func(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        if place is not None:
            to_gpu = is_on_gpu(place) if isinstance(place, Tensor) else place != "cpu"
            if isinstance(result, Tensor):
                moved = any(result is it for it in inputs) and to_gpu != is_on_gpu(result)
                result = result.to("cpu", copy=moved)
        elif name in ("__getitem__", "__setitem__"):  # An index may be on the CPU.
            to_gpu = is_on_gpu(args[0])
            if not to_gpu and is_on_gpu([it for it in tensors_in(args[1]) if it.ndim]):
                self.faults.append(MIXED)
        elif (to_gpu := is_on_gpu(inputs)) and any(it.ndim and not is_on_gpu(it) for it in inputs):
            self.faults.append(MIXED)
        if to_gpu and name in ("numpy", "__array__"):
            self.faults.append(NUMPY)
        if to_gpu and any(it.dtype == torch.float64 for it in tensors_in(result)):
            self.faults.append(FLOAT64)
        return on_gpu(result) if to_gpu else result
