"""`evaluate` and its `Report`: the accuracy of a model on clean and on attacked images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from oatlab import seeds, tuning
from oatlab.attacks import check_count, check_pixel_distance
from oatlab.data import ImageSet
from oatlab.evaluation import autoattack, checks, loaders
from oatlab.evaluation.batches import batches, predict, sample_rows
from oatlab.evaluation.threats import Threat, correct_under_attack, is_correct, parse
from oatlab.messages import UserError, memory_advice, warn


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """`correct[name][i]` says whether image i stayed correct under that attack, or "worst": all."""

    correct: dict[str, Tensor]
    warnings: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.correct["clean"])

    @property
    def accuracy(self) -> dict[str, float]:
        return {name: int(flags.sum()) / self.size for name, flags in self.correct.items()}

    @property
    def interval(self) -> dict[str, tuple[float, float]]:
        """95% intervals for the choice of images. They do not cover the training seed."""
        return {name: wilson(value, self.size) for name, value in self.accuracy.items()}

    def __repr__(self) -> str:
        return table(self.accuracy, self.size)


def table(accuracy: dict[str, float], size: int) -> str:
    lines = [f"Accuracy on {size:,} images (95% interval):"]
    for name, value in accuracy.items():
        if name == "worst" and accuracy == {"clean": value, "worst": value}:
            break  # nothing was attacked, or nothing broken
        low, high = wilson(value, size)
        lines.append(f"  {name:<10}{value:7.1%}  ({low:.1%} to {high:.1%})")
    return "\n".join(lines)


def wilson(fraction: float, size: int) -> tuple[float, float]:
    """Wilson's 95% score interval, which holds at 0% and 100% too."""
    from scipy import stats  # here, because it takes half a second to import

    low, high = stats.binomtest(round(fraction * size), size).proportion_ci(method="wilson")
    return float(low), float(high)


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
        correct = measure(model, images, plan, seed, batch_size, worst_only)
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
) -> dict[str, Threat]:
    """Check the settings before any work is done."""
    check_pixel_distance("eps", eps, norm)
    check_count("restarts", restarts)
    listed = attacks.split(",") if isinstance(attacks, str) else attacks
    names = [str(name).strip().lower() for name in listed]
    if "aa" in names:
        autoattack.library()
    wanted = [name for name in names if name not in ("", "clean")]
    return {name: parse(name, eps, step_size, restarts, norm) for name in wanted}


def sample(images: ImageSet, size: int | None) -> ImageSet:
    """A fixed random subset, or all."""
    rows = sample_rows(len(images), size)
    return images if len(rows) == len(images) else images[rows]


def measure(
    model: nn.Module,
    images: ImageSet,
    plan: dict[str, Threat],
    seed: int,
    batch_size: int | None,
    worst_only: bool,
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
        if threat.loss == "aa":
            robust = autoattack.correct_under_attack(
                model, images, robust, logits.shape[1], threat.attack, seed, batch_size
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
