"""Robust and non-robust features under attack (Eq. 4-5, Theorems 1-3)."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from oatlab.theory import checks
from oatlab.theory.checks import FeatureModel, parameter
from oatlab.theory.descent import Descent, check_mixing, descend, summarise
from oatlab.theory.gaussian import Array, Mixture, expected
from oatlab.theory.sampling import estimate


@dataclass(frozen=True)
class AdversarialResult:
    shift: float  # E[q·(z̄k − zk)]: how far the attack moves a non-robust feature towards q
    grad_robust: float  # E[∂L/∂w1]
    grad_nonrobust: float  # E[∂L/∂wk], the same for every k ≥ 2
    # A simulation's standard errors, field by field.
    stderr: AdversarialResult | None = dataclasses.field(default=None, repr=False, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class AdversarialModel(FeatureModel):
    """Logistic regression with w = [w1, 1/d, …, 1/d] (Eq. 5) on the features of Eq. 4.

        target:  y = ±1,  z1 ~ N(y, u²),  z2 … z(d+1) ~ N(eta·y, 1)
        OOD:     q = ±1,  z1 ~ N(0, v²),  z2 … z(d+1) ~ N(eta·q, 1),  labelled t

    The attack is z̄ = z + lam·sign(∇z L). The theorems concern the OOD data; only `train` uses u.
    """

    eta: float = parameter(5.0, "the non-robust features' mean", low=0)
    lam: float = parameter(0.5, "the attack's budget", low=0)
    w1: float = parameter(0.0, "the robust weight")
    v: float = parameter(0.1, "the robust feature's standard deviation on OOD data", low=0)
    d: int = parameter(20, "the number of non-robust features", low=1)
    t: float = parameter(0.5, "the OOD label", low=0, high=1)
    u: float = parameter(0.5, "the robust feature's standard deviation on target data", low=0)

    def paper(self) -> AdversarialResult:
        """Eq. 6-8, which are stated for t = 0.5. For w1 < 0 the proof of Eq. 8 is mirrored."""
        return AdversarialResult(*map(float, paper_values(self, self.eta, self.lam)))

    def exact(self) -> AdversarialResult:
        """The expectations themselves, by quadrature."""
        return AdversarialResult(*map(float, exact_values(self, self.eta, self.lam)))

    def simulate(self, n: int = 100_000, seed: int = 0) -> AdversarialResult:
        """Draw n OOD samples with all their features, attack them, and average."""
        means, errors = estimate(self._draw, n, seed, self.d + 1)
        return AdversarialResult(*means, stderr=AdversarialResult(*errors))

    def train(
        self,
        alpha: float = 1.0,
        *,
        shared: float = 1.0,
        train_size: int | None = None,
        seed: int = 0,
        steps: int = 200,
        learning_rate: float | None = None,
    ) -> Descent:
        """OAT-A (Eq. 9) by gradient descent from this model's weights.

        The target data are `train_size` samples drawn with `seed`, or the full distribution.
        Only the fraction `shared` of the OOD data has the mean eta·q; the rest has mean 0.
        """
        check_mixing(alpha, shared)
        seed = checks.integer("seed", seed, 0, 2**64)
        count = np.array([1.0, self.d])
        if train_size is not None:
            # In a finite sample the features are no longer alike, so each needs a column.
            checks.integer("d (with a train_size)", self.d, 1, 50_000)
            most = 10_000_000 // (self.d + 1)
            train_size = checks.integer("train_size (at this d)", train_size, 1, most)
            count = np.ones(self.d + 1)

        def row(robust: float, nonrobust: float) -> Array:
            return np.r_[robust, np.full(len(count) - 1, nonrobust)].astype(float)

        # y = −1 mirrors y = +1, so one component describes the target distribution.
        target = seen = Mixture(
            np.ones(1), np.ones(1), row(1, self.eta)[None], row(self.u, 1), count
        )
        if train_size is not None:
            rng = np.random.default_rng(seed)
            z = rng.normal(target.mean, target.std, (train_size, len(count)))
            ones = np.ones(train_size)
            seen = Mixture(ones / train_size, ones, z, row(0, 0), count)
        ood = Mixture(
            share=np.array([shared / 2, shared / 2, 1 - shared]),
            t=np.full(3, self.t),
            mean=np.outer([1, -1, 0], row(0, self.eta)),
            std=row(self.v, 1),
            count=count,
        )
        terms = [(1.0, seen), (alpha, ood)] if alpha else [(1.0, seen)]
        start = row(self.w1, 1 / self.d)
        path = descend(start, terms, lam=self.lam, steps=steps, learning_rate=learning_rate)
        return summarise(path, target, target, self.lam)

    def _draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array, Array]:
        w = np.r_[self.w1, np.full(self.d, 1 / self.d)]
        q = rng.choice([-1.0, 1.0], size)
        z = rng.standard_normal((size, self.d + 1))
        z[:, 0] *= self.v
        z[:, 1:] += self.eta * q[:, None]
        # ∇z L = (σ(w·z) − t)·w. Its sign is read off the margin, as σ rounds to 1 above 37.
        delta = self.lam * np.outer(np.sign(z @ w - logit(self.t)), np.sign(w))
        attacked = z + delta
        gradient = (expit(attacked @ w) - self.t)[:, None] * attacked
        return q * delta[:, 1:].mean(axis=1), gradient[:, 0], gradient[:, 1:].mean(axis=1)


def paper_values(model: AdversarialModel, eta: ArrayLike, lam: ArrayLike) -> list[Array]:
    """`model.paper()` at many values of η and λ at once."""
    eta, lam = np.broadcast_arrays(eta, lam)
    return [lam, np.sign(model.w1) * lam / 2, (eta + lam) / 2]


def exact_values(model: AdversarialModel, eta: ArrayLike, lam: ArrayLike) -> list[Array]:
    """`model.exact()` at many values of η and λ at once."""
    eta, lam = np.broadcast_arrays(eta, lam)
    q = np.array([1.0, -1.0])
    w = np.array([model.w1, 1 / model.d])
    ood = Mixture(
        share=np.full(2, 0.5),
        t=np.full(2, model.t),
        mean=eta[..., None, None] * np.outer(q, [0, 1]),
        std=np.array([model.v, 1.0]),
        count=np.array([1.0, model.d]),
    )
    push, r_push, r_z = expected(ood, w, lam)
    gradient = ood.share @ r_z + (lam * (r_push @ ood.share))[..., None] * np.sign(w)
    return [lam * (q * push @ ood.share), gradient[..., 0], gradient[..., 1]]
