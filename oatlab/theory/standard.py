"""A desirable and an undesirable feature, with no attack (Eq. 18, Theorems 4-5)."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from scipy.integrate import quad
from scipy.special import expit

from oatlab.theory.checks import FeatureModel, parameter
from oatlab.theory.descent import Descent, check_mixing, descend, summarise
from oatlab.theory.gaussian import Array, Mixture, expected
from oatlab.theory.sampling import estimate


@dataclass(frozen=True)
class StandardResult:
    grad_desirable: float  # E[∂L/∂w1]
    grad_undesirable: float  # E[∂L/∂w2]
    # A simulation's standard errors, field by field.
    stderr: StandardResult | None = dataclasses.field(default=None, repr=False, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class StandardModel(FeatureModel):
    """Logistic regression with w = [w1, w2] on the features of Eq. 18.

        OOD:     P(q = +1) = p_plus,  z1 ~ N(0, sigma1²),  z2 ~ N(kappa·q, sigma2²),  labelled t
        target:  y = ±1,              z1 ~ N(y, u²),       z2 ~ N(kappa·y, sigma2²)

    The paper has p_plus = 0.5. It gives no target data here, so these follow Eq. 4; only `train`
    uses them.
    """

    w1: float = parameter(1.0, "the desirable weight")
    w2: float = parameter(1.0, "the undesirable weight")
    sigma1: float = parameter(0.1, "the desirable feature's standard deviation on OOD data", low=0)
    sigma2: float = parameter(1.0, "the undesirable feature's standard deviation", low=0)
    kappa: float = parameter(1.0, "the undesirable feature's mean", low=0)
    t: float = parameter(0.5, "the OOD label", low=0, high=1)
    p_plus: float = parameter(0.5, "the probability that q = +1", low=0, high=1)
    u: float = parameter(1.0, "the desirable feature's standard deviation on target data", low=0)

    def paper(self) -> StandardResult:
        """Eq. 19, and Eq. 20's E[(σ(w2·z2) − ½)·z2], which is stated for t = 0.5."""

        def integrand(x: float) -> float:
            z2 = self.kappa + self.sigma2 * x  # q = −1 gives the same, by symmetry
            return math.tanh(self.w2 * z2 / 2) / 2 * z2 * math.exp(-x * x / 2)

        kink = [-self.kappa / self.sigma2] if self.kappa < 9 * self.sigma2 else None
        return StandardResult(0.0, quad(integrand, -9, 9, points=kink)[0] / math.sqrt(2 * math.pi))

    def exact(self) -> StandardResult:
        """The expectations themselves, by quadrature."""
        ood = self._ood(shared=1.0)
        w = np.array([self.w1, self.w2])
        return StandardResult(*(ood.share @ expected(ood, w, lam=0.0).r_z).tolist())

    def simulate(self, n: int = 100_000, seed: int = 0) -> StandardResult:
        """Draw n OOD samples and average their gradients."""
        means, errors = estimate(self._draw, n, seed, 2)
        return StandardResult(*means, stderr=StandardResult(*errors))

    def train(
        self,
        alpha: float = 1.0,
        *,
        shared: float = 1.0,
        steps: int = 200,
        learning_rate: float | None = None,
    ) -> Descent:
        """OAT-S (Eq. 9) by gradient descent from this model's weights.

        Only the fraction `shared` of the OOD data has the mean kappa·q; the rest has mean 0.
        Robust accuracy is on target data whose z2 follows a coin instead of y.
        """
        check_mixing(alpha, shared)
        terms = [(1.0, self._target(agreement=1.0)), (alpha, self._ood(shared))]
        start = np.array([self.w1, self.w2])
        path = descend(start, terms, lam=0.0, steps=steps, learning_rate=learning_rate)
        return summarise(path, self._target(agreement=1.0), self._target(agreement=0.5), lam=0.0)

    def _ood(self, shared: float) -> Mixture:
        return Mixture(
            share=np.array([shared * self.p_plus, shared * (1 - self.p_plus), 1.0 - shared]),
            t=np.full(3, self.t),
            mean=np.outer([1, -1, 0], [0.0, self.kappa]),
            std=np.array([self.sigma1, self.sigma2]),
            count=np.ones(2),
        )

    def _target(self, agreement: float) -> Mixture:
        # y = −1 mirrors y = +1, so the cases are that z2 agrees with y, and that it does not.
        return Mixture(
            share=np.array([agreement, 1 - agreement]),
            t=np.ones(2),
            mean=np.array([[1.0, self.kappa], [1.0, -self.kappa]]),
            std=np.array([self.u, self.sigma2]),
            count=np.ones(2),
        )

    def _draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        q = np.where(rng.random(size) < self.p_plus, 1.0, -1.0)
        z1 = rng.normal(0, self.sigma1, size)
        z2 = rng.normal(self.kappa * q, self.sigma2)
        residual = expit(self.w1 * z1 + self.w2 * z2) - self.t
        return residual * z1, residual * z2
