"""The data and the commands that the stored files came from. Changing them breaks the comparison.

Only released names are used, so this runs on the release and on today's kit.
"""

from pathlib import Path

import numpy as np
import torch

import oatlab

HERE = Path(__file__).parent
STORED = HERE / "stored"
CLASSES = 4
CONFIG = oatlab.Config(
    width=2, steps=6, batch_size=8, train_size=24, val_size=8, validate_every=2, device="cpu"
)
METHODS = {
    "standard": {"method": "standard"},
    "pgd": {"method": "pgd"},
    "trades": {"method": "trades"},
    "mixup": {"method": "standard", "mixing": "mixup"},
    "cutmix": {"method": "pgd", "mixing": "cutmix"},
}
TRAIN = "train --target cifar10 --ood cifar100 --width 2 --steps 80 --train-size 24 --val-size 8"
TRAIN += " --batch-size 8 --test-size 20 --device cpu"
REPRODUCE = (
    "reproduce controls --scale quick --row pgd --row oat --width 2 --steps 150 --device cpu"
)
COURSE_SEED = "lantern"
GRADE = f"grade tiny.ipynb submissions --roster roster.csv --out grades --course-seed {COURSE_SEED}"


def images(count, start=0, size=8, classes=CLASSES):
    """Noise whose brightness tells the class. Arithmetic makes it, so no library can change it."""
    places = torch.arange(start, start + count * 3 * size * size).view(count, 3, size, size)
    labels = torch.arange(count) % classes
    noise = places**2 % 9973 % 128
    return oatlab.ImageSet((noise + (127 * labels // classes).view(-1, 1, 1, 1)).byte(), labels)


def target():
    return oatlab.Dataset(images(48), images(20, start=5000), name="generated")


def ood():
    return oatlab.ImageSet(255 - images(30, start=7000).images)


def write_stand_ins(folder):
    """Generated images under the names cifar10 and cifar100, for commands that take names."""
    for name, start in (("cifar10", 0), ("cifar100", 3000)):
        arrays = {}
        for split, count in (("train", 160), ("test", 40)):
            made = images(count, start + count, size=32, classes=10)
            arrays[f"x_{split}"] = made.images.permute(0, 2, 3, 1).numpy()
            arrays[f"y_{split}"] = made.labels.numpy()
        np.savez(folder / f"{name}.npz", **arrays)


def unfinished_run(out):
    """It has every source of images, so its folder holds a teacher's too."""
    unlabelled = oatlab.ImageSet(images(16, start=9000).images)
    return oatlab.Run(CONFIG, target(), ood(), unlabelled=unlabelled, out=out)


def comparison(out):
    arms = {"baseline": {}, "OAT, α = 2": {"ood": ood(), "alpha": 2}}
    config = CONFIG.replace(steps=40, validate_every=10)
    return oatlab.compare(config, target(), arms, seeds=2, attacks=["pgd3"], out=out)


def seeded_run(method, with_ood, model=None):
    config = CONFIG.replace(alpha=1.5, seed=3, **METHODS[method])
    return oatlab.Run(config, target(), ood() if with_ood else None, model=model)


def double_network():
    """In float64, and with first weights that arithmetic makes."""
    model = oatlab.models.build("small", CLASSES, (3, 8, 8), width=2).double()
    for weight in model.parameters():
        if weight.ndim > 1:
            places = torch.arange(weight.numel()).view(weight.shape) + weight.numel()
            weight.data.copy_((places**2 % 9973 % 256 - 127.5) / 512)
        else:
            weight.data.copy_(1 + torch.arange(len(weight)) / 16)
    return model


def flat(model):
    """Every weight and BatchNorm statistic, as one vector."""
    state = sorted(model.state_dict().items())
    return torch.cat([value.flatten() for _, value in state if value.is_floating_point()]).numpy()
