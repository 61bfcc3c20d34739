"""Tsipras et al.'s model, in which accuracy and robustness pull apart (Eq. 1-3)."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from oatlab.theory.checks import FeatureModel, parameter
from oatlab.theory.descent import Descent, descend, summarise
from oatlab.theory.gaussian import Array, Mixture, accuracy
from oatlab.theory.sampling import estimate


@dataclass(frozen=True)
class TsiprasResult:
    """Accuracies of the averaging classifier (Eq. 3) and of sign(x1), clean and under attack."""

    average_standard: float
    average_robust: float
    feature_standard: float
    feature_robust: float
    # A simulation's standard errors, field by field.
    stderr: TsiprasResult | None = dataclasses.field(default=None, repr=False, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class TsiprasModel(FeatureModel):
    """Eq. 1: y = ±1; x1 = y with probability p, else −y; x2 … x(d+1) ~ N(eta·y, 1).

    The attack moves each feature by at most lam. Eq. 1 calls the weak features' mean ε; it is eta
    here, as in Eq. 4. A classifier whose output is exactly 0 tosses a coin.
    """

    p: float = parameter(0.9, "the probability that x1 = y", low=0.5, high=1)
    eta: float = parameter(0.2, "the weak features' mean", low=0)
    lam: float = parameter(0.4, "the attack's budget", low=0)
    d: int = parameter(200, "the number of weak features", low=1)

    def paper(self) -> TsiprasResult:
        """Section 2's claim, as a limit: it needs eta < lam < 1 and a large d."""
        return TsiprasResult(1.0, 0.0, self.p, self.p)

    def exact(self) -> TsiprasResult:
        """The accuracies themselves; that of the average is Φ((eta − lam)·√d)."""
        data = self.mixture()
        classifiers = np.array([0.0, 1 / self.d]), np.array([1.0, 0.0])
        return TsiprasResult(
            *(float(accuracy(data, w, lam)) for w in classifiers for lam in (0.0, self.lam))
        )

    def simulate(self, n: int = 100_000, seed: int = 0) -> TsiprasResult:
        """Draw n samples with all their features, attack them, and count."""
        means, errors = estimate(self._draw, n, seed, self.d + 1)
        return TsiprasResult(*means, stderr=TsiprasResult(*errors))

    def train(
        self, *, adversarial: bool = True, steps: int = 200, learning_rate: float | None = None
    ) -> Descent:
        """Logistic regression from Eq. 3's weights, on β_a or on β_s of Eq. 2."""
        data = self.mixture()
        path = descend(
            np.array([0.0, 1 / self.d]),
            [(1.0, data)],
            lam=self.lam if adversarial else 0.0,
            steps=steps,
            learning_rate=learning_rate,
        )
        return summarise(path, data, data, self.lam)

    def mixture(self) -> Mixture:
        # y = −1 mirrors y = +1, so the two values of x1 are all the cases.
        return Mixture(
            share=np.array([self.p, 1.0 - self.p]),
            t=np.ones(2),
            mean=np.array([[1.0, self.eta], [-1.0, self.eta]]),
            std=np.array([0.0, 1.0]),
            count=np.array([1.0, self.d]),
        )

    def _draw(self, rng: np.random.Generator, size: int) -> list[Array]:
        y = rng.choice([-1.0, 1.0], size)
        x1 = np.where(rng.random(size) < self.p, y, -y)
        x = np.column_stack([x1, rng.normal(self.eta * y[:, None], 1, (size, self.d))])
        attacked = x - self.lam * y[:, None]  # the worst case for weights that are not negative
        outputs = x[:, 1:].mean(axis=1), attacked[:, 1:].mean(axis=1), x[:, 0], attacked[:, 0]
        return [(1 + y * np.sign(output)) / 2 for output in outputs]
