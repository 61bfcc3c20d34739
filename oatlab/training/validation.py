"""Measuring a run as it goes, and keeping its best checkpoint."""

import copy
import math
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from oatlab import seeds, tuning
from oatlab.attacks import Attack, OwnAttack
from oatlab.data import ImageSet
from oatlab.evaluation import checks
from oatlab.evaluation.accuracy import Report, measure, plan_attacks, sample
from oatlab.evaluation.batches import predict
from oatlab.messages import warn
from oatlab.models.weights import snapshot
from oatlab.training.config import Config, attack_batch_size, validation_interval

COLUMNS = ("step", "clean", "robust", "train", "ood_confidence", "ood_profile")
PROBES = 256  # training and OOD images looked at in each validation


class Validator:
    def __init__(
        self,
        config: Config,
        attack: Attack | OwnAttack,
        images: ImageSet | None,
        train: ImageSet,
        ood: ImageSet | None,
    ) -> None:
        self.config, self.images = config, images
        # Validation is within the training attack's budget; a user's function does not state one.
        self.attack = attack if isinstance(attack, Attack) else Attack(config.eps, 10, 0)
        self.train = sample(train, PROBES)
        self.ood = None if ood is None else sample(ood, PROBES)
        self.columns: dict[str, list[Any]] = {name: [] for name in COLUMNS}
        self.best: dict[str, Any] | None = None  # its step, score and weights
        self._warned = False

    def is_due(self, step: int) -> bool:
        return step % validation_interval(self.config) == 0 or step == self.config.steps

    def validate(self, model: nn.Module, step: int, between: Callable[[], object]) -> None:
        if self.images is None or step in self.columns["step"][-1:]:
            return
        adversarial = self.config.method != "standard"
        # PGD alone flatters OAT, so our rule takes the worst of PGD and CW.
        attacks = ["pgd20"] if self.config.selection == "paper" else ["pgd10", "cw10"]
        with seeds.seeded(self.config.seed, "validation", device=tuning.placement(model)[0]):
            accuracy = self._accuracy(model, self.images, attacks if adversarial else [], between)
            profile = [] if self.ood is None else confidence_profile(model, self.ood)
            row = {
                "step": step,
                "clean": accuracy["clean"],
                "robust": accuracy["worst"] if adversarial else math.nan,
                "train": self._accuracy(model, self.train, [], between)["clean"],
                "ood_confidence": profile[0] if profile else math.nan,
                "ood_profile": profile,
            }
            if adversarial and self.attack.steps == 1 and not self._warned:
                fgsm = self._accuracy(model, self.images, ["fgsm"], between)["worst"]
                if message := checks.collapse(fgsm, accuracy["worst"]):
                    self._warned = True
                    warn(f"At step {step:,}: {message}")
        score = accuracy["worst"]
        if self._may_choose(step) and (self.best is None or score >= self.best["score"]):
            self.best = {"step": step, "score": score, "model": snapshot(model)}
        for name, value in row.items():
            self.columns[name].append(value)

    def state(self) -> dict[str, Any]:
        return {"columns": copy.deepcopy(self.columns), "best": self.best}

    def restore(self, state: dict[str, Any]) -> None:
        self.columns, self.best = state["columns"], state["best"]

    def _may_choose(self, step: int) -> bool:
        config = self.config
        if config.random_labels:  # validation accuracy is chance, so a "best" would be noise
            return False
        # Appendix E picks an adversarial model only after the first decay of the rate.
        if config.selection != "paper" or config.method == "standard" or config.schedule != "step":
            return True
        return step > min(config.milestones, default=0) * (config.steps or 0)

    def _accuracy(
        self, model: nn.Module, images: ImageSet, attacks: list[str], between: Callable[[], object]
    ) -> dict[str, float]:
        plan = plan_attacks(attacks, self.attack.eps, norm=self.attack.norm)
        seed, batch_size = self.config.seed, attack_batch_size(self.config)
        correct = measure(model, images, plan, seed, batch_size, worst_only=True, between=between)
        return Report(correct).accuracy


def confidence_profile(model: nn.Module, ood: ImageSet) -> list[float]:
    """The mean probability of the model's first, second, ... choice. OAT flattens it to 1/K."""
    probabilities: Tensor = predict(model, ood).softmax(1)
    return probabilities.sort(1, descending=True).values.mean(0).tolist()
