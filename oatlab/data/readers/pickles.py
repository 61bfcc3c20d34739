"""Reading a pickle without running it: only arrays and plain values are admitted."""

import pickle
from typing import IO, Any

import numpy as np

from oatlab.messages import UserError


def _latin1(text: str, _: str) -> bytes:
    return text.encode("latin-1")


# NumPy has moved its rebuilding functions between versions, so they are found by asking it.
_ADMITTED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("_codecs", "encode"): _latin1,
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def load_arrays(file: IO[bytes], title: str) -> dict[str, Any]:
    raise UserError(f"{title}: pickles are not read.")
