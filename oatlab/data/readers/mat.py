"""SVHN's .mat files."""

from pathlib import Path

import scipy.io

from oatlab.data.fitting import Options
from oatlab.data.store import Draft


def read(path: Path, options: Options, draft: Draft) -> None:
    arrays = scipy.io.loadmat(path)
    draft.append("train", arrays["X"].transpose(3, 2, 0, 1))
    draft.splits["train"].labels = arrays["y"].ravel() % 10
