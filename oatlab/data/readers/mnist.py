"""The IDX files of MNIST and of the sets modelled on it, such as Fashion-MNIST and KMNIST."""

import gzip
import io
import math
import re

import numpy as np

from oatlab.archives import ExpansionLimit, Member
from oatlab.data.readers import arrays
from oatlab.data.readers.labels import split_in
from oatlab.data.readers.source import Source, walk
from oatlab.data.store import Draft
from oatlab.messages import UserError

_NAME = re.compile(r"([^/]*)-(images|labels)[-.]idx\d-ubyte(\.gz)?$")
_OF_BYTES = {b"\0\0\x08\x01": 1, b"\0\0\x08\x03": 3}  # a magic number -> the count of axes


def recognises(name: str, head: bytes) -> bool:
    return bool(_NAME.search(name))


def read(source: Source, names: list[str], draft: Draft) -> None:
    found: dict[str, dict[str, np.ndarray]] = {"images": {}, "labels": {}}
    for member in walk(source.path):
        if match := _NAME.search(member.name):
            prefix, kind = match[1], match[2]
            split = split_in(prefix.replace("t10k", "test")) or "train"
            array = _array(member)
            if prefix.startswith("emnist") and kind == "images":
                array = array.swapaxes(1, -1)  # its images run down their columns first
            # torchvision keeps each file twice, packed and unpacked.
            if not np.array_equal(found[kind].setdefault(split, array), array):
                raise UserError(f"It holds several sets' {split} {kind}. Load the folder of one.")
    if not found["images"] or found["labels"].keys() - found["images"].keys():
        raise UserError("It has labels without their images. Load the folder that holds both.")
    arrays.write(found["images"], found["labels"], (), source.options, draft)


def _array(member: Member) -> np.ndarray:
    data = member.read()
    file = gzip.GzipFile(fileobj=io.BytesIO(data)) if data[:2] == b"\x1f\x8b" else io.BytesIO(data)
    axes = _OF_BYTES.get(file.read(4), 0)
    shape = [int.from_bytes(file.read(4), "big") for _ in range(axes)]
    ExpansionLimit(member.name, member.size).add(math.prod(shape))
    content = file.read(math.prod(shape) + 1)
    if not axes or len(content) != math.prod(shape):
        raise UserError(f"{member.name} is cut short, or is not an IDX file. Copy it again.")
    return np.frombuffer(content, np.uint8).reshape(shape)
