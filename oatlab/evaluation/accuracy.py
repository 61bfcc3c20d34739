"""`evaluate`: the accuracy of a model on clean and on attacked images."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from oatlab import seeds, tuning
from oatlab.attacks import check_count, check_pixel_distance
from oatlab.data import ImageSet
from oatlab.evaluation import autoattack, checks, loaders
from oatlab.evaluation.batches import batches, predict, sample_rows
from oatlab.evaluation.report import Report
from oatlab.evaluation.threats import Threat, correct_under_attack, is_correct, parse
from oatlab.messages import UserError, memory_advice, warn


def evaluate(
    model: nn.Module,
    images: ImageSet | Dataset | DataLoader,
    attacks: Sequence[str] = ("pgd20", "cw20"),
    eps: float = 8 / 255,
    *,
    size: int | None = None,
    step_size: float | None = None,
    restarts: int = 1,
    worst_only: bool = False,
    seed: int = 0,
    batch_size: int | None = None,
    norm: str = "linf",
) -> Report:
    """Attack `model` on labelled `images`, or on a fixed random `size` of them.

    A torch `Dataset` or `DataLoader` must serve pixels in [0, 1]. `norm` is "linf" or "l2".
    `attacks` names "fgsm", "pgdT", "cwT", "aa" (AutoAttack), "pg-trades", "pg-madry" or "pg-rst".
    An image counts as robust if it is classified correctly when clean and at every iterate.
    `worst_only` is quicker: each attack skips the images that an earlier one broke, and so has
    no figure of its own.
    """
    plan = plan_attacks(attacks, eps, step_size, restarts, norm)
    if not isinstance(model, nn.Module):
        raise UserError(f"evaluate takes a network, not a {type(model).__name__}: pass run.model.")
    if norm == "l2" and eps == 8 / 255:
        warn("eps=8/255 is a budget for L∞, and tiny in L2, where CIFAR-10's usual one is 0.5.")
    if isinstance(images, Dataset | DataLoader):
        with seeds.seeded(seed, "loader"):
            images = loaders.read(images, size)
    if not isinstance(images, ImageSet) or images.labels is None or len(images) == 0:
        raise UserError(
            "evaluate needs images with labels: an ImageSet such as target.test, or a torch "
            "Dataset or DataLoader."
        )
    if batch_size is not None:
        check_count("batch_size", batch_size)
    all_labels, images = images.labels, sample(images, size)
    tuning.reuse_freed_memory()
    advice = memory_advice("Test with a small batch_size (--batch-size), such as 16.")
    with advice, seeds.seeded(seed, "evaluation", device=tuning.placement(model)[0]):
        correct = measure(model, images, plan, eps, seed, batch_size, worst_only, norm)
        warnings = checks.head_mismatch(predict(model, sample(images, checks.PROBES)), all_labels)
        if plan and eps:
            warnings += checks.gradient_masking(model, images, correct)
    for message in warnings:
        warn(message)
    return Report(correct, tuple(warnings))


def plan_attacks(
    attacks: Sequence[str],
    eps: float,
    step_size: float | None = None,
    restarts: int = 1,
    norm: str = "linf",
) -> dict[str, Threat | None]:
    """Check the settings before any work is done. AutoAttack, a library's, has no `Threat`."""
    check_pixel_distance("eps", eps, norm)
    check_count("restarts", restarts)
    listed = attacks.split(",") if isinstance(attacks, str) else attacks
    names = [str(name).strip().lower() for name in listed]
    if "aa" in names:
        autoattack.library()
    return {
        name: None if name == "aa" else parse(name, eps, step_size, restarts, norm)
        for name in names
        if name not in ("", "clean")
    }


def sample(images: ImageSet, size: int | None) -> ImageSet:
    """A fixed random subset, or all."""
    rows = sample_rows(len(images), size)
    return images if len(rows) == len(images) else images[rows]


def measure(
    model: nn.Module,
    images: ImageSet,
    plan: dict[str, Threat | None],
    eps: float,
    seed: int,
    batch_size: int | None,
    worst_only: bool,
    norm: str,
    between: Callable[[], object] = lambda: None,
) -> dict[str, Tensor]:
    """For each attack, which images are classified correctly under it."""
    assert images.labels is not None
    labels = images.labels
    logits = predict(model, images)
    if logits.ndim != 2 or max(1, int(labels.max())) >= logits.shape[1]:
        raise UserError(
            f"The model gives outputs of shape {tuple(logits.shape[1:])} an image, but the labels "
            f"go up to {int(labels.max())}. It needs one logit a class, also for two classes: "
            "test it on the data set that it was trained for."
        )
    clean = worst = is_correct(logits, labels)
    correct = {"clean": clean}
    for name, threat in plan.items():
        robust = (worst if worst_only else clean).clone()
        if threat is None:
            robust = autoattack.correct_under_attack(
                model, images, robust, logits.shape[1], eps, seed, batch_size, norm
            )
        else:
            with tuning.attack_view(model) as network:
                for rows, x in batches(model, images, batch_size):
                    generator = seeds.generator(seed, name, rows.start, device=x.device)
                    y, flags = labels[rows].to(x.device), robust[rows].to(x.device)
                    flags = correct_under_attack(network, x, y, threat, flags, generator, between)
                    robust[rows] = flags
        worst = worst & robust
        if not worst_only:
            correct[name] = robust
    return {**correct, "worst": worst}
