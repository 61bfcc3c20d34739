"""One reader a format. Each fills a `Draft`; `read` chooses among them by content."""

from pathlib import Path

from oatlab.data.archives import reporting_damage
from oatlab.data.fitting import Options
from oatlab.data.readers import cifar, image_files, mat
from oatlab.data.store import Draft


def read(path: Path, options: Options, draft: Draft) -> None:
    with reporting_damage(path):
        if path.suffix == ".mat":
            return mat.read(path, options, draft)
        listing = image_files.survey(path, options)
        if cifar.recognises(listing.others):
            return cifar.read(path, options, draft)
        image_files.read(path, listing, options, draft)
