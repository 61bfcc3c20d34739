"""80 Million Tiny Images: 243 GB of raw pixels, which are read where they lie."""

from pathlib import Path

from oatlab.data.cache import stamp
from oatlab.data.sets import Dataset, ImageSet
from oatlab.data.store import map_array
from oatlab.messages import UserError

_BYTES = 3 * 32 * 32


def recognises(path: Path) -> bool:
    return path.is_file() and path.name.lower() in ("tiny_images.bin", "80m-ti.bin")


def open_in_place(path: Path) -> Dataset:
    count, rest = divmod(path.stat().st_size, _BYTES)
    if rest or not count:
        raise UserError(f"{path} is cut short: it should have {_BYTES:,} bytes an image.")
    # MATLAB wrote it, so each image runs down its columns first.
    images = ImageSet(map_array(path, (count, 3, 32, 32)).transpose(2, 3))
    images._origin = f"{path.resolve()} {stamp(path)}"
    return Dataset(images)
