"""Will this OOD set help? Scores from the baseline, beside the gains that OAT then gives."""

import functools
from dataclasses import replace

import torch

from oatlab import Config, Dataset, ImageSet, load, seeds
from oatlab.data import as_ood, planted
from oatlab.evaluation.accuracy import sample
from oatlab.experiments.agreement import CHOOSE_ON, REPORT_ON, agreement, sources
from oatlab.experiments.ranking import SCORED
from oatlab.experiments.scales import Setup
from oatlab.training.splits import split
from studies import bench
from studies.design import Arm, Study, Twist, finished, setup
from studies.scores import FROM_THEORY, SCORES, Judge

REAL = ("cifar100", "svhn", "simpsons", "fashion", "tiny-imagenet", "imagewoof")
SOURCES = (*REAL, "noise", "blank")
# Few images and many passes over them: in the search's tuning, sources differed most there.
CONFIG = Config(train_size=250, steps=500, validate_every=500)
KEPT = 1200  # of a pool that has as many from each real source


def baseline(target: str) -> Arm:
    return Arm(f"{target}/baseline", setup(CONFIG, target))


@functools.cache
def source(name: str, target: str) -> ImageSet:
    return as_ood(load(name), bench.target_of(baseline(target)))


def judge(base: Arm, seed: int) -> Judge:
    _, validation = split(bench.config_of(base, seed), bench.target_of(base))
    assert validation is not None
    return Judge(bench.model(base, seed), validation)


def scored_arm(name: str, base: Arm, ood: str, twist: Twist) -> Arm:
    def scores(seed: int) -> dict[str, float]:
        images = twist.ood(seed).train if twist.ood else source(ood, base.setup.target)
        its = judge(base, seed)
        x = its.pixels(sample(images, SCORED))
        return {name: float(score(its, x).mean()) for name, score in SCORES.items()}

    with_ood = replace(base.setup, ood=ood)
    return Arm(name, with_ood, base.name, twist=twist, extras=scores)


@functools.cache
def on_planted() -> Study:
    # Crops and flips would shift the texture, and the baseline would then not lean on it.
    config = Config(method="standard", augment=False, train_size=2000, steps=1200)
    config = config.replace(validate_every=config.steps)
    removed = functools.cache(lambda seed: planted.shapes("removed"))
    plain = Setup(config, "planted", 16, None, None, ("clean",), None, None, None)
    arms = [base := Arm("baseline", plain, twist=Twist("texture removed", target=removed))]
    for share in (0, 0.01, 0.03, 0.1, 0.3, 1):
        ood = functools.partial(lambda share, seed: planted.other_shapes(share), share)
        twist = Twist(f"texture removed, shared {share}", target=removed, ood=ood)
        arms.append(scored_arm(f"shared{share}", base, "planted-ood", twist))
    return Study("Scores and gains on the planted set, with the texture removed", arms, range(3))


@functools.cache
def on_real_pairs() -> Study:
    arms = []
    for target in (CHOOSE_ON, REPORT_ON):
        arms.append(base := baseline(target))
        arms += [scored_arm(f"{target}/{name}", base, name, Twist()) for name in SOURCES]
    return Study("Scores of OOD sets, and OAT-A's gains with them", arms, range(3))


def chosen_score() -> str:
    record = finished("scores", on_real_pairs())
    rows = sources(record, CHOOSE_ON)
    return max((s.__name__ for s in FROM_THEORY), key=lambda it: agreement(record, it, rows).value)


@functools.cache
def selection() -> Study:
    score, base = chosen_score(), baseline(REPORT_ON)

    def kept(rule: str, seed: int) -> Dataset:
        parts = [sample(source(name, REPORT_ON), KEPT) for name in REAL]
        pool, its = ImageSet(torch.cat([part.images for part in parts])), judge(base, seed)
        if rule == "random":
            order = torch.randperm(len(pool), generator=seeds.generator(seed, "pool"))
        else:
            order = SCORES[score](its, its.pixels(pool)).argsort(descending=True).cpu()
        return Dataset(pool[order[:KEPT]])

    arms, pooled = [base], setup(CONFIG, REPORT_ON, "pool")
    for rule, against in (("random", base.name), ("best-scored", f"{REPORT_ON}/random")):
        twist = Twist(f"{rule} by {score}", ood=functools.partial(kept, rule))
        arms.append(Arm(f"{REPORT_ON}/{rule}", pooled, against, twist=twist))
    title = f"Keeping {KEPT:,} images of a pool, at random or by {score}"
    return Study(title, arms, range(100, 104))


STUDIES = {"scores-planted": on_planted, "scores": on_real_pairs, "selection": selection}
