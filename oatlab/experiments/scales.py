"""A row of the paper at each scale: its `Config`, and the data that it uses."""

import sys

from oatlab.data import availability
from oatlab.experiments.paper import TI, PaperRow
from oatlab.experiments.runner import SPARE, Arm
from oatlab.training import Config
from oatlab.training.config import CLASS_SIZE


def paper_config(row: PaperRow) -> Config:
    """Tables 4 and 5, Appendices D, E and H, and the authors' code where those are silent."""
    cifar, full = row.pixels == 32, row.images is None
    config = Config(
        method="trades" if row.method == "rst" else row.method,
        train_size=row.images,
        unlabelled_size=row.pseudo,
        batch_size=128,
        schedule="step",
        weight_decay=2e-4,
        val_size=1000 if cifar else 500,
    )
    if row.method == "standard" and not row.robust_table:  # Table 5
        config = config.replace(ood_size=5_000_000 if row.ood == TI else None)
        if cifar:
            return config.replace(model="resnet18", steps=78_000 if full else 4000)
        model, alpha, steps, epochs = {
            64: ("wrn-22-10", 0.2, 15_400, 200),
            160: ("resnet18", 0.1, 38_500, 400),
        }[row.pixels]
        if row.images is None:
            return config.replace(model=model, steps=steps, alpha=alpha)
        return config.replace(model=model, steps=epochs * row.images // 100, batch_size=100)

    config = config.replace(  # Table 4
        model="wrn-34-10" if cifar else "resnet18",
        steps=80_000 if cifar else 15_400,
        ood_size=1_000_000 if row.ood == TI else None,
        attack_steps=10,
        validate_every=1000 if cifar else 200,
    )
    if row.method in ("standard", "pgd"):
        return config.replace(attack_batchnorm="batch", normalise="per-image")
    config = config.replace(eps=0.031, attack_step_size=0.007, normalise="none")
    if row.method == "trades":
        return config.replace(batch_size=64, steps=78_000, milestones=(0.75, 0.9))
    return config.replace(
        model="wrn-28-10",
        batch_size=256,
        steps=39_200,
        schedule="cosine",
        nesterov=True,
        weight_decay=5e-4,
    )


def colab_config(row: PaperRow) -> Config:
    """ResNet-18 on the full set, in about 18 minutes a run if a T4 sustains 10 TFLOP/s."""
    paper = paper_config(row)
    most = {"standard": 25_000, "pgd": 6000, "trades": 4500}[paper.method]
    assert paper.steps is not None
    return Config(
        method=paper.method,
        model="resnet18",
        alpha=paper.alpha,
        # Pseudo-labels need spare images of the target's kind, and only the target has them.
        train_size=20_000 if row.pseudo else row.images,
        unlabelled_size=row.pseudo and row.pseudo // 20,
        batch_size=min(paper.batch_size, 128) if paper.method == "standard" else 128,
        steps=min(paper.steps, most * 5 // 8 if row.pixels == 160 else most),
        attack_steps=5,
    )


def class_config(row: PaperRow) -> Config:
    """The small network on a subset, in a minute or two a run on a laptop."""
    config = Config(method=paper_config(row).method, train_size=CLASS_SIZE)
    config = config.replace(unlabelled_size=row.pseudo and row.pseudo // 100)
    if row.method != "standard" or row.robust_table:
        return config
    if row.settings.get("random_labels"):
        return config.replace(width=32, steps=2000)
    # OAT-S helps only a network that overfits, so this one is wider and trains for longer.
    size = {1250: 750, 2500: 1000, None: 5000}.get(row.images, row.images)
    steps = min(2000, 4 * (size or 0))
    return config.replace(width=32, train_size=size, steps=steps, alpha=paper_config(row).alpha)


def quick_config(row: PaperRow) -> Config:
    """A few steps of a tiny network. It shows that the code runs, and nothing about OAT."""
    config = class_config(row)
    return config.replace(
        width=4,
        steps=12,
        batch_size=16,
        train_size=min(config.train_size or 100, 100),
        unlabelled_size=row.pseudo and row.pseudo // 5000,
        val_size=20,
    )


# Each scale's settings, and its test images: for most attacks, and for AutoAttack.
SCALES = {
    "quick": (quick_config, 40, 2),
    "class": (class_config, 2000, 500),
    "colab": (colab_config, 1000, 200),
    "paper": (paper_config, None, sys.maxsize),
}
# What may stand for each of the paper's OOD sets, best first.
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "paper": {
        "80m-ti-cifar10": ("80m-ti-cifar10", "random-300k"),
        "80m-ti-cifar100": ("80m-ti-cifar100", "random-300k"),
    },
    "colab": {
        "80m-ti-cifar10": ("random-300k",),
        "80m-ti-cifar100": ("random-300k",),
        "imgnet990": ("imgnet990", "tiny-imagenet"),
        "imgnet990-160": ("imgnet990-160", "tiny-imagenet"),
        "simpsons": ("simpsons", "tiny-imagenet"),
        "fashion": ("fashion", "visda17"),
    },
    "class": {
        "80m-ti-cifar10": ("cifar100",),
        "80m-ti-cifar100": ("tiny-imagenet",),
        "imgnet990": ("tiny-imagenet",),
        "imgnet990-160": ("tiny-imagenet",),
        "places365": ("cifar100",),
        "visda17": ("fashion", "svhn"),
        "simpsons": ("simpsons", "tiny-imagenet"),
        "fashion": ("fashion", "cifar100"),
    },
}


def paper_ood(row: PaperRow) -> str | None:
    """The catalogue name of the OOD set that the paper used."""
    if row.ood == TI:
        return f"{TI}-{row.target}"
    return "imgnet990-160" if (row.ood, row.pixels) == ("imgnet990", 160) else row.ood


def arm_of(row: PaperRow, scale: str, metrics: tuple[str, ...]) -> Arm:
    build, test_size, aa_size = SCALES[scale]
    config = build(row).replace(**row.settings)
    config = config.replace(steps=(config.steps or 0) // row.shortened)
    small = scale in ("quick", "class")
    pixels = {64: 32, 160: 64}.get(row.pixels, 32) if small else row.pixels
    ood = paper_ood(row)
    if choices := _CHOICES["class" if small else scale].get(ood or ""):
        ood = next((name for name in choices if availability(name).present), choices[-1])
    unlabelled = f"pseudo-{row.target}" if scale == "paper" else SPARE
    metrics = row.metrics or metrics
    reported = zip(metrics, row.reported, strict=False)
    return Arm(
        row.name,
        config,
        target=f"{row.target}-160" if pixels == 160 else row.target,
        ood=ood,
        unlabelled=unlabelled if row.pseudo else None,
        pixels=pixels,
        metrics=metrics,
        test_size=None if set(metrics) <= {"clean", "error"} else test_size,
        aa_size=aa_size,
        test={"step_size": 0.003} if config.eps == 0.031 else {},  # as the authors test TRADES
        paper={metric: round(value / 100, 4) for metric, value in reported if value is not None},
    )
