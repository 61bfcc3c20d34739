"""`load`: from a catalogue name, a path or a torchvision data set to a Dataset."""

import difflib
import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from oatlab.data import readers
from oatlab.data.archives import stamp
from oatlab.data.cache import cached
from oatlab.data.catalogue import CATALOGUE, availability, find
from oatlab.data.fitting import Options
from oatlab.data.generated import GENERATORS
from oatlab.data.sets import Dataset
from oatlab.messages import UserError, announce


def load(source: Any, size: int | None = None) -> Dataset:
    if source in GENERATORS:
        return Dataset(GENERATORS[source]((3, size or 32, size or 32)), name=source)
    if source in ("planted", "planted-ood"):
        planted = import_module("oatlab.data.planted")
        return planted.shapes() if source == "planted" else planted.other_shapes()
    options = Options(size)
    if source in CATALOGUE:
        path = find(source)
        if path is None:
            raise UserError(f"{source} is not here. {availability(source).how}")
        options = replace(CATALOGUE[source].options, size=size or CATALOGUE[source].options.size)
    else:
        path = Path(source)
        if not path.exists():
            close = difflib.get_close_matches(str(source), CATALOGUE)
            raise UserError(f"{source} is neither a catalogue name nor a path. Near: {close}")
    key = (str(path.resolve()), options)
    dataset, notes = cached(key, stamp(path), lambda draft: readers.read(path, options, draft))
    if source in CATALOGUE and len(dataset.train) < (full := CATALOGUE[source].full[0]):
        announce(f"{source}: a subset, {len(dataset.train):,} of {full:,} training images.")
    return replace(dataset, name=os.fspath(source))
