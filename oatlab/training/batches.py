"""Lines 2 and 3 of Algorithm 1: drawing a step's batch from (seed, step) and nothing else."""

import dataclasses
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oatlab import objectives, seeds, tuning
from oatlab.data import ImageSet
from oatlab.data.augment import crop_and_flip
from oatlab.messages import UserError
from oatlab.objectives import Batch
from oatlab.training import distributed
from oatlab.training.config import Config, training_attack
from oatlab.training.streams import Stream
from oatlab.tuning.transfer import send

SOURCES = ("target", "ood", "unlabelled")
Sources = tuple[ImageSet, ImageSet | None, ImageSet | None]


class Sampler:
    def __init__(self, config: Config, sources: Sources, classes: int, model: nn.Module) -> None:
        self.config, self.classes = config, classes
        self.device, self.dtype = tuning.placement(model)
        self.layout = tuning.memory_format(model)
        self.attack = training_attack(config)
        # Apple's GPU shares the host's memory, so nothing is gained by cropping there.
        workbench = seeds.CPU if self.device.type == "mps" else self.device
        self.streams = {
            name: Stream(source, (config.seed, name), workbench)
            for name, source in zip(SOURCES, sources, strict=True)
            if source is not None
        }
        # In Algorithm 2 the OOD images are partners in a mix, and have no rows of their own.
        self.mixes_ood = config.mixing == "mixup" and "ood" in self.streams
        has_ood = "ood" in self.streams and not self.mixes_ood
        self.sizes, self.weights = divide(config, has_ood, "unlabelled" in self.streams)

    def draw(self, step: int, alpha: float, gamma: float) -> Batch:
        """The whole batch of one step. Every process draws the same, and takes its part."""
        generator = seeds.generator(self.config.seed, "step", step, device=self.device)
        present = [(name, size) for name, size in zip(SOURCES, self.sizes, strict=True) if size]
        parts = [self._read(name, step * size, size) for name, size in present]
        images = self._prepare(torch.cat([images for images, _ in parts]), generator)
        labels = torch.cat([labels for _, labels in parts])
        if self.config.mixing != "none":
            n = self.sizes[0]
            images[:n], labels[:n] = self._mix((images[:n], labels[:n]), step, gamma, generator)
        start = None
        if self.config.method != "standard":
            start = self.attack.draw_start(images, generator)
        weights = (self.weights[0], alpha * self.weights[1], self.weights[2])
        return Batch(images, labels, start, self.sizes, weights, alpha)

    def _read(self, name: str, first: int, count: int) -> tuple[Tensor, Tensor]:
        stream = self.streams[name]
        rows = stream.rows(first, count)
        labels = torch.full((count, self.classes), 1 / self.classes, dtype=self.dtype)
        if name != "ood":  # OOD images keep the uniform label
            assert stream.labels is not None
            one_hot = F.one_hot(stream.labels[rows], self.classes).to(self.dtype)
            labels = one_hot.lerp(labels, self.config.label_smoothing)
        return stream.take(rows), send(labels, self.device)

    def _prepare(self, images: Tensor, generator: torch.Generator) -> Tensor:
        if self.config.augment:
            images = crop_and_flip(images, generator)
        return images.to(self.device, self.dtype, memory_format=self.layout).div_(255)

    def _mix(
        self, own: objectives.Pair, step: int, gamma: float, generator: torch.Generator
    ) -> objectives.Pair:
        n = len(own[0])
        host = seeds.generator(self.config.seed, "mixing", step)
        order = send(torch.randperm(n, generator=host), self.device)
        partner = own[0][order], own[1][order]
        share, row, column = torch.rand(3, generator=host).tolist()  # Beta(1, 1) is uniform
        if self.config.mixing == "cutmix":
            return objectives.cutmix(own, partner, share, (row, column))
        if not self.mixes_ood:
            return objectives.mixup(own, partner, share)
        # γ may move during the run, so each step is given n places of the sequence.
        images, labels = self._read("ood", step * n, math.floor(n * gamma + 1e-9))
        return objectives.oat_mixup(own, partner, (self._prepare(images, generator), labels), share)


def divide(
    config: Config, has_ood: bool, has_unlabelled: bool
) -> tuple[tuple[int, int, int], tuple[float, ...]]:
    """How many images each source has in a batch, and the weight of its mean loss at α = 1."""
    # Half is target; the other sources share the rest. The baseline is all target, with no ½.
    others = has_ood + has_unlabelled
    default = (0.5, 0.5 * has_ood / others, 0.5 * has_unlabelled / others) if others else (1, 0, 0)
    shares = config.shares or default
    if (shares[1] > 0, shares[2] > 0) != (has_ood, has_unlabelled):
        raise UserError(
            f"shares={shares} does not suit this run's data, for which {default} would. Give a "
            "share to each source that has rows in the batch, and 0 to the others."
        )
    target, ood, unlabelled = sizes = [round(share * config.batch_size) for share in shares]
    if not all(math.isclose(n, s * config.batch_size) for n, s in zip(sizes, shares, strict=True)):
        raise UserError(
            f"batch_size={config.batch_size} cannot be split into the shares {shares} of target, "
            "OOD and pseudo-labelled images. Choose a size that they divide."
        )
    parts = distributed.world_size() * config.accumulate
    if any(size % parts for size in sizes):
        raise UserError(
            f"A batch of {target} target, {ood} OOD and {unlabelled} pseudo-labelled images cannot "
            f"be cut into {parts} equal parts (processes × accumulate). Change one of those, or "
            "batch_size."
        )
    return (target, ood, unlabelled), config.weights or shares


def part(batch: Batch, index: int, count: int) -> Batch:
    """One of `count` equal parts of a batch, each with the whole's ratio of sources."""
    if count == 1:
        return batch
    rows = slice(index, None, count)  # each source's size is a multiple of count
    target, ood, unlabelled = (size // count for size in batch.sizes)
    return dataclasses.replace(
        batch,
        images=batch.images[rows].clone(),
        labels=batch.labels[rows],
        start=None if batch.start is None else batch.start[rows],
        sizes=(target, ood, unlabelled),
    )
