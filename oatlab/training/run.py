"""`Run`: the loop around Algorithm 1's step, with its validation and checkpoints."""

import copy
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from oatlab import seeds, tuning
from oatlab.attacks import as_attack, check_count
from oatlab.data import Dataset, ImageSet, as_target
from oatlab.evaluation.batches import predict
from oatlab.messages import UserError, announce, bar_stream, memory_advice
from oatlab.models.weights import snapshot
from oatlab.objectives import Objective
from oatlab.training import devices, distributed, inputs, interrupts
from oatlab.training.algorithm import train_step
from oatlab.training.autosave import autosave_for
from oatlab.training.batches import Augment, Sampler, batch_sizes
from oatlab.training.config import Config, rate_factor, training_attack
from oatlab.training.folder import RunFolder
from oatlab.training.history import History
from oatlab.training.optimiser import Optimiser, OptimiserSource
from oatlab.training.splits import split
from oatlab.training.validation import Validator

CHECKPOINT_SECONDS = 60


class Run:
    """A model in training. With `ood` it is OAT; without, the baseline of the same size.

    `model`, `objective`, `optimiser`, `attack` and `augment` replace the ones that `config` names;
    docs/training.md describes each. `unlabelled` images are pseudo-labelled (Eq. 23). With `out`,
    the run is saved in that folder and resumes from it.
    """

    def __init__(
        self,
        config: Config,
        target: Dataset,
        ood: Dataset | ImageSet | None = None,
        *,
        model: inputs.ModelSource = None,
        objective: Objective | None = None,
        optimiser: OptimiserSource | None = None,
        attack: Callable[..., Tensor] | None = None,
        augment: Augment | None = None,
        unlabelled: Dataset | ImageSet | None = None,
        out: str | Path | None = None,
    ) -> None:
        if not isinstance(config, Config):
            raise UserError("A Run starts with its settings: Run(oatlab.Config(), target, ood).")
        if augment is not None and not callable(augment):
            raise UserError(
                "augment= takes a function of an image. True or False go in the Config."
            )
        self.config = config
        self.device = devices.choose_device(config.device, distributed.local_rank())
        distributed.join(self.device)
        tuning.reuse_freed_memory()

        self.target = as_target(target)
        self.ood = None if ood is None else inputs.ood_images(config, ood, self.target)
        extra = None
        if unlabelled is not None:
            extra = inputs.unlabelled_images(config, unlabelled, self.target)
        self.train_set, validation_set = split(config, self.target)

        self.model: nn.Module = inputs.make_model(config, model, self.target, self.device)
        self._frozen = inputs.frozen_layers(self.model)
        inputs.set_training_mode(self.model, self._frozen)
        self._optimiser = Optimiser(self.model, config, optimiser)
        self._objective = objective or inputs.objective_of(config)
        attacker = training_attack(config) if attack is None else as_attack(attack)
        self._attack = None if config.method == "standard" else attacker

        own = {
            "model": None if model is None else self.model,
            "objective": objective,
            "optimiser": None if optimiser is None else self._optimiser.inner,
            "attack": attack,
            "augment": augment,
        }
        self._check(own)
        self.identity = inputs.identity(config, self.target, self.ood, extra, own)
        self.identity["sources"] = inputs.source_names(ood=ood, unlabelled=unlabelled)
        self._folder = None
        if out is not None and distributed.rank() == 0:
            self._folder = RunFolder(out, self.identity)
        stored = distributed.from_rank_0(self._folder.open() if self._folder else None)
        self._autosave = autosave_for(self.identity) if out is None else None
        if self._autosave:
            stored = self._autosave.open()
        self.extended_at: list[int] = stored["extended_at"] if stored else []

        if extra is not None and extra.labels is None:
            batch_sizes(config, self.ood is not None, True)  # refuse before training the teacher
            extra = self._pseudo_label(extra, augment, out)
        sources = {"target": self.train_set, "ood": self.ood, "unlabelled": extra}
        classes = len(self.target.classes)
        self._sampler = Sampler(config, self.model, classes, attacker, augment, **sources)
        self._validator = Validator(config, attacker, validation_set, self.train_set, self.ood)
        self._history = History()
        self.readings: dict[str, dict[int, float]] = {}  # name -> step -> value
        self.panel: Any = None  # what a stopped panel needs to go on
        self._alpha, self._gamma = config.alpha, config.gamma
        self.steps_done, self._mid_step = 0, False
        self._save_at = time.monotonic() + CHECKPOINT_SECONDS
        if stored is not None:
            self._restore(stored)
        if stored is not None and out is not None:
            longer = ", with more steps than it had" if self.steps_done in self.extended_at else ""
            announce(f"Resuming {out} at step {self.steps_done:,}{longer}.")

    @staticmethod
    def load(
        folder: str | Path,
        target: Dataset | None = None,
        ood: Dataset | ImageSet | None = None,
        **parts: Any,
    ) -> "Run":
        """Reopen the run in `folder`. Its settings, history and model need no data.

        To train on, it loads its data by name. Pass any that has none, and any parts of your own,
        as you passed them to `Run`.
        """
        from oatlab.training.saved import SavedRun  # a subclass, so it cannot be imported earlier

        return SavedRun(folder, target=target, ood=ood, **parts)

    def extend(self, steps: int) -> "Run":
        """Give the run so many more steps, for `train` or the panel to take.

        From here on, the learning rate is that of a run that was this long from the start.
        """
        check_count("steps", steps)
        if self.config.steps is None:
            raise UserError("This run has no limit on its steps. Call train(until=...).")
        before = self.config.steps
        self._validator.config = self.config = self.config.replace(steps=before + steps)
        self.extended_at = [*self.extended_at, before]
        self.identity = {**self.identity, "config": dict(vars(self.config))}
        if self._folder:
            self._folder.identity = self.identity
        return self

    def step(self) -> None:
        """One update, and nothing else."""
        self._stop_if_diverged()
        if self.finished:
            raise UserError(f"The run has taken its {self.steps_done:,} steps. Call extend(...).")
        alpha, gamma = self._alpha, self._gamma
        factor = rate_factor(self.config, self.steps_done)
        rate = factor * self._optimiser.highest_rates[0]
        key = (self.config.seed, "dropout", self.steps_done, distributed.rank())
        with interrupts.held(), self._memory_advice(), seeds.seeded(*key, device=self.device):
            self._mid_step = True
            inputs.set_training_mode(self.model, self._frozen)
            parts = self._optimiser.begin(factor)
            losses = torch.stack([self._train_on(part, alpha, gamma) for part in parts]).mean(0)
            distributed.average([losses])
            self.steps_done += 1
            self._history.add(self.steps_done, alpha, gamma, rate, losses)
            self._mid_step = False
        self._stop_if_diverged()

    def advance(self, between: Callable[[], object] | None = None) -> None:
        """A step, then a validation and a checkpoint if they are due."""
        self._validate_if_due(between)  # an interrupt may have cut the last one short
        self.step()
        due = self._validate_if_due(between) or time.monotonic() > self._save_at
        if self.config.checkpoint_every:
            due = self.steps_done % self.config.checkpoint_every == 0
        if due or self.finished:
            self.save()

    def train(self, until: int | None = None, progress: bool = True) -> "Run":
        """Train to the end, or to step `until`. After an interrupt, calling it again goes on."""
        last = min((n for n in (until, self.config.steps) if n is not None), default=None)
        quiet = not progress or distributed.rank() > 0 or self.steps_done == last
        look: dict[str, Any] = {"unit": "step", "disable": quiet, "file": bar_stream()}
        try:
            with tqdm(total=last, initial=self.steps_done, **look) as bar:
                while last is None or self.steps_done < last:
                    self.advance()
                    bar.update()
        except KeyboardInterrupt:
            self.save()
            raise
        if self._validate_if_due(None) or not self.finished:
            self.save()
        return self

    def validate(self, between: Callable[[], object] | None = None) -> None:
        """Add a row to `validation`. `between` is called often, for a front end to stay awake."""
        if distributed.rank() == 0:
            with self._memory_advice():
                self._validator.validate(self.model, self.steps_done, between or (lambda: None))

    def fork(self, alpha: float | None = None, *, gamma: float | None = None) -> "Run":
        """A twin with the same weights, past and future batches, and no folder."""
        validator = copy.copy(self._validator)
        twin = copy.copy(self)
        twin.alpha = self.alpha if alpha is None else alpha
        twin.gamma = self.gamma if gamma is None else gamma
        twin.model = copy.deepcopy(self.model)
        twin._folder = twin._autosave = twin.panel = None
        twin.readings = copy.deepcopy(self.readings)
        twin._optimiser = Optimiser(twin.model, self.config, self._optimiser.for_copy(twin.model))
        twin._history, twin._validator = History(), validator
        twin._restore({**self._state(), "alpha": twin.alpha, "gamma": twin.gamma})
        return twin

    def best_model(self) -> nn.Module:
        """A copy of the model as it was at its best validation; before any, as it is now."""
        model = copy.deepcopy(self.model)
        if self._validated.best is not None:
            model.load_state_dict(self._validated.best["model"])
        return model.eval()

    def plot(self) -> Any:
        """A matplotlib `Figure` of the validation accuracies and the losses, by step."""
        from oatlab.views.curves import of_run

        return of_run(self)

    def save(self) -> None:
        """Write checkpoint.pt; for a finished run, model.pt and best.pt too."""
        self._history.columns()  # brings diverged_at up to date
        store, began = self._folder or self._autosave, time.monotonic()
        if store is None or self._mid_step or self._history.diverged_at is not None:
            return
        # Weights may be finite and yet so large that the next pass overflows.
        probes = [predict(self.model, self.train_set[:8]), *self.model.parameters()]
        if not all(values.isfinite().all() for values in probes):
            self._history.diverged_at = self.steps_done
            self._stop_if_diverged()
        store.save(self._state())
        if self._folder and self.finished:
            self._folder.write("model.pt", snapshot(self.model))
            self._folder.write("best.pt", snapshot(self.best_model()))
        # A large checkpoint is saved less often, so that saving takes a twentieth of the time.
        self._save_at = began + max(CHECKPOINT_SECONDS, 20 * (time.monotonic() - began))

    @property
    def alpha(self) -> float:
        """The weight of the OOD loss. A new value applies from the next step."""
        return self._alpha

    @alpha.setter
    def alpha(self, value: float) -> None:
        self._alpha = self.config.replace(alpha=value).alpha

    @property
    def gamma(self) -> float:
        """Algorithm 2's ratio, which takes α's place in OAT + Mixup."""
        return self._gamma

    @gamma.setter
    def gamma(self, value: float) -> None:
        self._gamma = self.config.replace(gamma=value).gamma

    @property
    def knob(self) -> str | None:
        """Which of "alpha" and "gamma" acts on this run; neither does without OOD data."""
        if self.identity["inputs"]["OOD set"] is None:
            return None
        return "gamma" if self.config.mixing == "mixup" else "alpha"

    @property
    def finished(self) -> bool:
        return self.steps_done == self.config.steps

    @property
    def history(self) -> dict[str, list[float]]:
        """A row a step: step, alpha, gamma, learning_rate, loss, target_loss, ood_loss."""
        return self._history.columns()

    @property
    def validation(self) -> dict[str, list[Any]]:
        """A row a validation: step, clean, robust, train, ood_confidence, ood_profile."""
        return self._validated.columns

    @property
    def folder(self) -> Path | None:
        return self._folder.path if self._folder else None

    @property
    def best_step(self) -> int:
        return self._validated.best["step"] if self._validated.best else self.steps_done

    def __repr__(self) -> str:
        kind = f"OAT, {self.knob} {getattr(self, self.knob):g}" if self.knob else "baseline"
        return f"<Run: {self.config.method}, {kind}, step {self.steps_done} of {self.config.steps}>"

    @property
    def _validated(self) -> Any:
        """The validations' `columns`, and the `best` of them."""
        return self._validator

    def _check(self, own: dict[str, Any]) -> None:
        inputs.check_own_parts(self.config, own)
        inputs.announce_subset(self.config, self.target)

    def _train_on(self, part: int, alpha: float, gamma: float) -> Tensor:
        """One micro-batch. Returns its loss, and the means of its target and OOD images' losses."""
        sampler = self._sampler.at(self.steps_done, part, gamma)
        # A user's objective may need more of their model than its logits.
        as_it_is = self.identity["inputs"]["own objective"]
        model = self.model if as_it_is else tuning.adapted(self.model)
        with self._optimiser.autocast(), tuning.fastest_kernels():
            loss, losses = train_step(
                model, sampler, self._optimiser, alpha, self._attack, self._objective
            )
        if losses.ndim == 0:
            if self.knob == "alpha" and (self.steps_done, part) == (0, 0):
                announce(
                    "The objective returns one number, so α acts only where it uses batch.alpha. "
                    'To have α applied for you, return one loss an image (reduction="none").'
                )
            losses = loss.new_full((sum(sampler.part_sizes),), math.nan)
        target, ood, _ = losses.split(sampler.part_sizes)
        return torch.stack([loss, target.mean(), ood.mean()])

    def _validate_if_due(self, between: Callable[[], object] | None) -> bool:
        due = self._validator.is_due(self.steps_done)
        if due:
            self.validate(between)
        return due

    def _memory_advice(self) -> AbstractContextManager[None]:
        more = 2 * self.config.accumulate
        return memory_advice(f"Set accumulate={more} (--accumulate) to take each batch in parts.")

    def _stop_if_diverged(self) -> None:
        if self._history.diverged_at is not None:
            kept = f"{self.folder} keeps" if self.folder else "run.best_model() has"
            raise UserError(
                f"The loss or the weights became NaN or infinite at step "
                f"{self._history.diverged_at:,}, with alpha={self.alpha:g} and learning_rate="
                f"{self._optimiser.highest_rates[0]:g}. Start a run with smaller ones; {kept} the "
                "last good checkpoint, if there was one."
            )

    def _pseudo_label(
        self, images: ImageSet, augment: Augment | None, out: str | Path | None
    ) -> ImageSet:
        """Label `images` by a standard model trained on the same target images."""
        announce(f"Training a standard model to pseudo-label {len(images):,} images.")
        config = self.config.replace(
            method="standard", mixing="none", shares=None, weights=None, selection="validation"
        ).replace(steps=min(self.extended_at, default=self.config.steps or Config.steps))
        folder = None if out is None else Path(out) / "teacher"
        model = copy.deepcopy(self.model)
        parts: Any = {
            "model": model,
            "optimiser": self._optimiser.for_copy(model),
            "augment": augment,
        }
        teacher = _Teacher(config, self.target, out=folder, **parts).train()
        labels = predict(teacher.model, images).argmax(1)
        return ImageSet(images.images, distributed.from_rank_0(labels))

    def _state(self) -> dict[str, Any]:
        # The sampler, the generators and the schedule are functions of the seed and steps_done.
        return {
            "steps_done": self.steps_done,
            "extended_at": self.extended_at,
            "alpha": self._alpha,
            "gamma": self._gamma,
            "learner": self._optimiser.state(),
            "history": self._history.state(),
            "validation": self._validator.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.steps_done = state["steps_done"]
        self._alpha, self._gamma = state["alpha"], state["gamma"]
        self._optimiser.restore(state["learner"])
        self._history.restore(state["history"])
        self._validator.restore(state["validation"])


class _Teacher(Run):
    """The standard model that pseudo-labels. Its settings are not the user's to be told about."""

    def _check(self, own: dict[str, Any]) -> None:
        pass
