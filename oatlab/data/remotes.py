"""Where the downloadable sets are. Each has one or more sources, tried in order."""

from typing import NamedTuple


class Remote(NamedTuple):
    url: str
    checksum: str  # MD5 or SHA-256, told apart by length; "" if the publisher gives none
    save_as: str = ""  # if not the last part of the URL


class Download(NamedTuple):
    megabytes: int  # roughly
    sources: tuple[tuple[Remote, ...], ...]  # a source is one file, or several that belong together


def _single(megabytes: int, url: str, checksum: str, save_as: str = "") -> Download:
    return Download(megabytes, ((Remote(url, checksum, save_as),),))


def _cifar(name: str, folder: str, train: str, test: str, official: str) -> Download:
    hub = f"https://huggingface.co/datasets/uoft-cs/cifar{name}/resolve/{folder}"
    parquet = (
        Remote(f"{hub}/train-00000-of-00001.parquet", train),
        Remote(f"{hub}/test-00000-of-00001.parquet", test),
    )
    # The authors' own host comes second because it is often very slow.
    archive = Remote(f"https://www.cs.toronto.edu/~kriz/cifar-{name}-binary.tar.gz", official)
    return Download(150, (parquet, (archive,)))


_FASTAI = "https://s3.amazonaws.com/fast-ai-imageclas"
_IMAGENETTE = _single(100, f"{_FASTAI}/imagenette2-160.tgz", "e793b78cc4c9e9a4ccc0c1155377a412")
_IMAGEWOOF = _single(100, f"{_FASTAI}/imagewoof2-160.tgz", "3d200a7be99704a0d7509be2a9fbfe15")

DOWNLOADS = {
    "cifar10": _cifar(
        "10",
        "0b2714987fa478483af9968de7c934580d0bb9a2/plain_text",
        "8428b53a88a11ac374111006708df51469e315a22ac6d66470afd9c78d2ae883",
        "841389e6f2d64f28bf17310e430aebac20ec3ba611a3c5e231dc93c645ce84de",
        "c32a1d4ab5d03f1284b67883e8d87530",
    ),
    "cifar100": _cifar(
        "100",
        "aadb3af77e9048adbea6b47c21a81e47dd092ae5/cifar100",
        "694865d6b990e234804f01268586c41e88bcbbb75e20858432c05ad4081aca23",
        "98776c529bb146a9c791229df74a5cf076be9b43d82dbbd334b6a7788d73dc68",
        "03b5dce01913d631647c71ecec9e9cb8",
    ),
    "svhn": _single(
        180,
        "http://ufldl.stanford.edu/housenumbers/train_32x32.mat",
        "e26dedcc434d2e4c54c9b2d4a06d8373",
        "svhn.mat",
    ),
    "imagenette": _IMAGENETTE,
    "imagenette-160": _IMAGENETTE,
    "imagewoof": _IMAGEWOOF,
    "imagewoof-160": _IMAGEWOOF,
    "tiny-imagenet": _single(
        250, "http://cs231n.stanford.edu/tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de"
    ),
    "places365": _single(
        500,
        "http://data.csail.mit.edu/places/places365/val_256.tar",
        "e27b17d8d44f4af9a78502beb927f808",
        "places365.tar",
    ),
    "visda17": _single(8000, "http://csr.bu.edu/ftp/visda17/clf/train.tar", "", "visda17.tar"),
    "random-300k": _single(
        920, "https://people.eecs.berkeley.edu/~hendrycks/300K_random_images.npy", ""
    ),
}
