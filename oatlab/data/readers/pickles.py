"""Reading a pickle of arrays without running it.

A pickle may call any function that it names. Here it can name only the stand-ins below, which
collect an array's bytes. NumPy's constructors are not admitted: given an object type, they
would take those bytes for pointers.
"""

import functools
import io
import pickle
import re
from typing import Any

import numpy as np

from oatlab.archives import MAX_EXPANSION
from oatlab.messages import UserError


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        self.code, self.order = code, "="

    def __setstate__(self, state: tuple) -> None:
        self.order = state[1]

    def real(self) -> np.dtype:
        if not re.fullmatch(r"[<>|=][buifSU]\d+", self.order + self.code):
            raise pickle.UnpicklingError(f"it has an array of type {self.code}")
        return np.dtype(self.order + self.code)


class _Array:
    def __init__(self, *_: Any) -> None:
        self.array = np.empty(0)

    def __setstate__(self, state: tuple) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.array = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: Any, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    data = _latin1(data) if isinstance(data, str) else data  # as Python 2 wrote them
    flat = np.frombuffer(data, _Dtype.real(dtype))
    return flat.reshape(shape).transpose(axes) if axes else flat.reshape(shape, order=order)


def _scalar(dtype: _Dtype, data: Any) -> Any:
    return _from_buffer(data, dtype, (), "C").item()


@functools.cache  # A pickle can name one long text many times, at two bytes each.
def _latin1(text: str, _: str = "") -> bytes:
    return text.encode("latin-1")


_STAND_INS = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _latin1,
}


class _ArraysOnly(pickle._Unpickler):
    # The C unpickler, and this one's reader of a bytearray, fill all the memory that a file claims.
    dispatch = pickle._Unpickler.dispatch.copy()
    dispatch[pickle.BYTEARRAY8[0]] = dispatch[pickle.BINBYTES8[0]]

    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module.replace('._core', '.core')}.{name}"
        if wanted not in _STAND_INS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return _STAND_INS[wanted]


def load_arrays(data: bytes, title: str) -> dict[str, np.ndarray]:
    """The arrays and flat lists of a pickled dict, as arrays. A bare array is called "data"."""
    try:
        content = _ArraysOnly(io.BytesIO(data), encoding="latin-1").load()
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(
            f"{title} is damaged, or is more than a pickle of arrays ({error}). Nothing in it was "
            "run. If you trust it, open it yourself and save its arrays with numpy.savez."
        ) from None
    finally:
        _latin1.cache_clear()
    arrays, room = {}, max(2**24, MAX_EXPANSION * len(data))
    for key, value in (content if isinstance(content, dict) else {"data": content}).items():
        if isinstance(value, _Array):
            value = value.array
        elif isinstance(value, list) and all(isinstance(v, int | str | bytes) for v in value):
            # An array gives every item the space of the longest, at four bytes a character.
            longest = max((len(v) for v in value if not isinstance(v, int)), default=2)
            if (room := room - 4 * longest * len(value)) < 0:
                raise UserError(
                    f"The lists in {title} would expand to over {MAX_EXPANSION} times its size. "
                    "If you trust it, open it yourself and save its arrays with numpy.savez."
                )
            value = np.array([_text(item) for item in value])
        if isinstance(value, np.ndarray) and isinstance(key, int | str | bytes):
            arrays[str(_text(key))] = value
    return arrays


def _text(value: Any) -> Any:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value
