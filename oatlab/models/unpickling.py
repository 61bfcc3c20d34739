"""Reading a run's files where `torch.load` is unsafe. Intel Macs cannot install a safe torch.

While the pickle runs, a tensor is only a tuple of numbers, so the file can call no torch code.
"""

import collections
import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

_STORAGES = {
    **{"FloatStorage": "float32", "DoubleStorage": "float64", "BoolStorage": "bool"},
    **{"HalfStorage": "float16", "BFloat16Storage": "bfloat16", "ByteStorage": "uint8"},
    **{"LongStorage": "int64", "IntStorage": "int32", "ShortStorage": "int16"},
}


class _Saved(NamedTuple):
    storage: tuple[Any, ...]  # "storage", the type, the member's name, the device, the length
    offset: int
    size: tuple[int, ...]
    stride: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _Saved(*arguments[:4])
        if module == "torch" and name in _STORAGES:
            return name
        raise pickle.UnpicklingError(f"{module}.{name} is not a tensor or a plain value")

    def persistent_load(self, storage: Any) -> Any:
        return storage


def load(path: str | Path) -> Any:
    """What `torch.save` wrote, if it is only tensors and plain values."""

    def build(value: Any) -> Any:
        if isinstance(value, _Saved):
            dtype = getattr(torch, _STORAGES[value.storage[1]])
            data = bytearray(archive.read(f"{folder}/data/{value.storage[2]}"))
            flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
            return flat.as_strided(value.size, value.stride, value.offset)  # checks the bounds
        if isinstance(value, dict):
            return {key: build(item) for key, item in value.items()}
        return type(value)(map(build, value)) if isinstance(value, list | tuple) else value

    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{folder}/data.pkl") as file:
            return build(_Unpickler(file).load())
