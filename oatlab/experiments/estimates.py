"""A dry run: what a recipe would do, and about how long it would take on this machine."""

import functools
import time
from collections.abc import Sequence

import torch

from oatlab import seeds
from oatlab.data import Dataset, ImageSet, availability
from oatlab.evaluation.accuracy import plan_attacks
from oatlab.experiments.recipes import RECIPES, Recipe, recipe
from oatlab.experiments.runner import SPARE, Setup
from oatlab.messages import duration
from oatlab.tables import Table
from oatlab.training import Config, Run
from oatlab.training.config import training_attack, validation_interval
from oatlab.training.devices import choose_device, choose_precision, describe

AUTOATTACK_STEPS = 4400  # 1,900 gradients, and 5,000 queries at half the price


def dry_run(plan: Recipe) -> str:
    lines, total = [["Row", "Model", "Steps", "N", "OOD", "Training", "Testing"]], 0.0
    for row in plan.rows:
        config, times = row.setup.config, (training_seconds(row.setup), testing_seconds(row.setup))
        total += sum(times) * plan.runs
        sizes = f"{config.steps:,}", f"{config.train_size:,}" if config.train_size else "all"
        lines.append([row.name, config.model, *sizes, row.setup.ood or "-", *map(duration, times)])
    device = describe(choose_device(plan.rows[0].setup.config.device))
    missing = [name for name in plan.data if not availability(name).present]
    notes = [
        f"\nRuns: {len(plan.rows) * plan.runs}. About {duration(total)} ({total:,.0f} s) in all on "
        f"{device}, estimated from a small batch.",
        "\nMissing data:" if missing else "\nAll the data is here.",
        *(f"- {name}: {availability(name).how}" for name in missing),
        "\nDifferences from the paper:",
        *(f"- {note}" for note in plan.notes),
    ]
    return str(Table(f"{plan.heading}. Seeds a row: {plan.runs}.\n", lines, "\n".join(notes)))


def projection(scales: Sequence[str], device: str = "auto") -> Table:
    """The time of every recipe at each of `scales`, with all its rows, seeds and tests."""
    lines = [["Recipe", *scales]]
    for name in RECIPES:
        lines.append([name])
        for plan in (recipe(name, scale, device=device) for scale in scales):
            seconds = sum(
                training_seconds(it.setup) + testing_seconds(it.setup) for it in plan.rows
            )
            lines[-1].append(f"{duration(seconds * plan.runs)} ({len(plan.rows) * plan.runs} runs)")
    return Table("Projected time of each recipe, from a small batch:", lines)


def training_seconds(setup: Setup) -> float:
    config, steps = setup.config, setup.config.steps or 0
    update, attack_step = _rates(setup, config.precision)
    image = update * (2 if config.method == "trades" else 1)
    if setup.unlabelled == SPARE:  # A standard model is trained first, to label them.
        image += update
    validation = 0.0
    if config.method != "standard":
        image += attack_step * training_attack(config).steps
        images = 10_000 if config.selection == "paper" else config.val_size
        validation = steps / validation_interval(config) * images * _survivors(setup) * 20
    return steps * config.batch_size * image + validation * _rates(setup, "fp32")[1]


def testing_seconds(setup: Setup) -> float:
    """For the best and the last checkpoint."""
    whole = 10_000 if setup.target.startswith("cifar") else 3900
    steps = (setup.test_size or whole) / 2  # the clean pass
    for threat in plan_attacks(setup.attacks, 8 / 255).values():
        each = threat.attack.steps * threat.restarts
        steps += (setup.test_size or whole) * _survivors(setup) * each
    if "aa" in setup.metrics:
        steps += (setup.aa_size or whole) * _survivors(setup) * AUTOATTACK_STEPS
    return 2 * steps * _rates(setup, "fp32")[1]


def _survivors(setup: Setup) -> float:
    """A guess at the share of images that stay unbroken, and so cost every step of an attack."""
    if setup.config.method == "standard":
        return 0.02
    return 0.25 if setup.config.model == "small" else 0.5


def _rates(setup: Setup, precision: str) -> tuple[float, float]:
    """Training may use mixed precision; validation and testing never do."""
    config = setup.config
    if choose_precision(precision, choose_device(config.device)) is None:
        precision = "fp32"
    return _measure(config.model, config.width, setup.pixels, config.device, precision)


@functools.cache
def _measure(
    model: str, width: int, pixels: int, device: str, precision: str
) -> tuple[float, float]:
    """Seconds an image for an update, and for one step of an attack, on generated images."""
    chosen = choose_device(device)
    heavy = chosen.type == "cpu" and model != "small"
    size, repeats = (4, 1) if heavy else (64, 8)
    noise = torch.randint(256, (size, 3, pixels, pixels), generator=seeds.generator("estimate"))
    images = ImageSet(noise.byte(), torch.arange(size) % 2)
    config = Config(model=model, width=width, device=device, precision=precision, batch_size=size)
    config = config.replace(train_size=None, val_size=0, learning_rate=1e-4, attack_steps=2)
    times = []
    for method in ("standard", "pgd"):
        run = Run(config.replace(method=method), Dataset(images, images))
        run.step()  # the first step allocates and chooses kernels
        taken = []
        for _ in range(repeats):
            started = time.perf_counter()
            run.step()
            _ = run.history  # reading the loss waits for the device
            taken.append(time.perf_counter() - started)
        times.append(min(taken) / size)
    update, both = times
    # An attack step is two of an update's three passes; timing noise must not make it free.
    return update, max((both - update) / 2, update / 4)
