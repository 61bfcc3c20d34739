"""How well sourcing removes CIFAR-10 images, and copies of its test images, from a mixed pool.

    python benchmarks/sourcing.py [--seeds 3] [--sheet sheet.png]

It needs cifar10, cifar100, svhn, fashion and simpsons in the data folder. The pool has no labels,
and its CIFAR-10 images are withheld from the target, so only the classifier can find them.
"""

import argparse
import io
import time
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

import oatlab
from oatlab.data import Dataset, ImageSet, as_ood
from oatlab.experiments.near_duplicates import Copies
from oatlab.experiments.sourcing import CLASSIFIER, source
from oatlab.views.contact_sheet import contact_sheet

OTHERS = ("cifar100", "svhn", "fashion", "simpsons")
FROM_EACH, WITHHELD, COPIES = 2000, 2000, 50


def through_pillow(change: Callable[[Image.Image], Image.Image]) -> Callable[[Tensor], Tensor]:
    def apply(images: Tensor) -> Tensor:
        changed = [change(Image.fromarray(image)) for image in images.permute(0, 2, 3, 1).numpy()]
        return torch.tensor(np.stack(changed)).permute(0, 3, 1, 2)

    return apply


def jpeg(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=50)
    return Image.open(file)


ALTERATIONS = {
    "exact": lambda x: x,
    "JPEG at quality 50": through_pillow(jpeg),
    "halved and enlarged": through_pillow(lambda image: image.resize((16, 16)).resize((32, 32))),
    "grey": through_pillow(lambda image: image.convert("L").convert("RGB")),
    "mirrored": lambda x: x.flip(3),
    "brightened": lambda x: (x * 1.2 + 10).clamp(0, 255).byte(),
    "shifted 2 px": lambda x: F.pad(x, (2, 0, 2, 0), mode="reflect")[:, :, :32, :32],
}
# Beyond what the search is built for. They show where it stops, and are not put in the pool.
HARDER = {
    f"cropped by {m} px a side": through_pillow(
        lambda image, m=m: image.crop((m, m, 32 - m, 32 - m)).resize((32, 32))
    )
    for m in (1, 2)
}


def spread(images: ImageSet, count: int) -> Tensor:
    return images.images[torch.linspace(0, len(images) - 1, count).long()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sheet", help="save the first seed's contact sheet here")
    args = parser.parse_args()

    cifar = oatlab.load("cifar10")
    target = Dataset(cifar.train[WITHHELD:], cifar.test, cifar.classes)
    parts = {name: spread(as_ood(oatlab.load(name), cifar), FROM_EACH) for name in OTHERS}
    others = sum(map(len, parts.values()))
    parts["withheld cifar10"] = cifar.train.images[:WITHHELD]
    originals = cifar.test.images.split(COPIES)
    parts["test copies"] = torch.cat([f(originals[n]) for n, f in enumerate(ALTERATIONS.values())])
    pool = ImageSet(torch.cat(list(parts.values())))

    index = Copies([target.train, target.test])
    print("\nTaken for copies, without the classifier's help:")
    altered = {name: f(cifar.test.images[:500]) for name, f in (ALTERATIONS | HARDER).items()}
    for name, images in (altered | {name: parts[name] for name in OTHERS}).items():
        print(f"  {name:<26}{int((index.find(images) >= 0).sum()):>5} of {len(images)}")

    for seed in range(args.seeds):
        began = time.process_time()
        sourced = source(target, pool, others, config=CLASSIFIER.replace(seed=seed))
        print(f"\nSeed {seed}, {time.process_time() - began:.0f} s of processor time. {sourced}")
        for keep in (others, others // 2):  # the kept set is ranked, so a smaller one is its start
            removed = torch.ones(len(pool), dtype=torch.bool)
            removed[sourced.kept[:keep]] = False
            sizes = list(map(len, parts.values()))
            gone = {n: int(r.sum()) for n, r in zip(parts, removed.split(sizes), strict=True)}
            # Copies are left out of precision and recall: finding them is easy.
            hits = gone["withheld cifar10"]
            precision = hits / (sum(gone.values()) - gone["test copies"])
            print(f"  keep {keep}: precision {precision:.1%}, recall {hits / WITHHELD:.1%}")
            print("    removed: " + ", ".join(f"{n} {gone[n]}/{len(parts[n])}" for n in parts))
        if args.sheet and seed == 0:
            contact_sheet(sourced).savefig(args.sheet)


if __name__ == "__main__":
    main()
