"""Does a theorem hold at given parameters, and if not, which step of its proof fails?"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr

from oatlab.messages import UserError
from oatlab.theory import checks
from oatlab.theory.adversarial import AdversarialModel, exact_values, paper_values
from oatlab.theory.gaussian import Array
from oatlab.theory.standard import StandardModel

TOLERANCE = 0.05
_ROUNDING = 1e-9  # a difference this small is the quadrature's, not the theorem's


class Claim(NamedTuple):
    quantity: str
    paper: float
    exact: float
    error: float  # |exact − paper| / |paper|; where the paper says 0, over the larger gradient


@dataclass(frozen=True)
class Verdict:
    theorem: int
    claims: tuple[Claim, ...]
    error: float  # the largest of the claims' errors
    tolerance: float
    holds: bool  # error <= tolerance
    reasons: tuple[str, ...]  # the assumptions that fail; none if the theorem holds

    def __repr__(self) -> str:
        word, allowed = "holds" if self.holds else "fails", f"{100 * self.tolerance:g}%"
        head = f"Theorem {self.theorem} {word}: error {self.error:.1%}, tolerance {allowed}"
        rows = [
            f"  {claim.quantity:<20}paper {digits(claim.paper):>8}   exact {digits(claim.exact):>8}"
            for claim in self.claims
        ]
        return "\n".join([head, *rows, *(f"  {reason}" for reason in self.reasons)])


def digits(value: float) -> str:
    return f"{round(value, 5) + 0.0:.5f}"  # adding 0.0 turns −0.0 into 0.0


def verdict(
    theorem: int, model: AdversarialModel | StandardModel, tolerance: float = TOLERANCE
) -> Verdict:
    """Judge Theorem 1, 2 or 3 on an AdversarialModel, or Theorem 4 or 5 on a StandardModel.

    Theorems 1 and 2 are about Eq. 5's classifier, so they are judged at w1 = 0.
    """
    _check(theorem, model)
    tolerance = checks.number("tolerance", tolerance, 0)
    claims = _claims(theorem, model)
    error = max(claim.error for claim in claims)
    reasons: list[str] = []
    if error > tolerance and isinstance(model, AdversarialModel):
        reasons = _adversarial_reasons(theorem, model, tolerance)
    elif error > tolerance and isinstance(model, StandardModel):
        reasons = _standard_reasons(theorem, model, tolerance)
    return Verdict(theorem, claims, error, tolerance, error <= tolerance, tuple(reasons))


def error_map(theorem: int, model: AdversarialModel, etas: ArrayLike, lams: ArrayLike) -> Array:
    """The error of Theorem 1, 2 or 3, with a row for each λ and a column for each η."""
    checks.integer("theorem (a map is over η and λ)", theorem, 1, 3)
    _check(theorem, model)
    eta, lam = _axis("etas", etas), _axis("lams", lams)
    # A row at a time, so that memory does not grow with the number of rows.
    rows = [_adversarial_claims(theorem, model, eta, one) for one in lam]
    return np.array([_errors(paper, exact).max(axis=0) for _, paper, exact in rows])


def _axis(name: str, values: ArrayLike) -> Array:
    flat = np.asarray(values, dtype=object).ravel()
    if flat.size == 0:
        raise UserError(f"{name} is empty. Give at least one value.")
    for value in flat:
        checks.number(f"Each of {name}", value, 0)
    return flat.astype(float)


def _check(theorem: int, model: object) -> None:
    checks.integer("theorem", theorem, 1, 5)
    kind = AdversarialModel if theorem <= 3 else StandardModel
    if not isinstance(model, kind):
        raise UserError(f"Theorem {theorem} is about {kind.__name__}(...), not {model!r}.")


def _errors(paper: Array, exact: Array) -> Array:
    """Relative errors of one theorem's claims, which run along the first axis."""
    gap = np.abs(exact - paper)
    scale = np.where(np.abs(paper) > _ROUNDING, np.abs(paper), np.abs(exact).max(axis=0))
    return np.where(gap > _ROUNDING, gap / np.maximum(scale, _ROUNDING), 0.0)


def _adversarial_claims(
    theorem: int, model: AdversarialModel, eta: ArrayLike, lam: ArrayLike
) -> tuple[list[str], Array, Array]:
    names = ["shift of zk", "∂L/∂w1", "∂L/∂wk"]
    # The paper's values depend on the sign of w1.
    stated = model.replace(w1=1.0 if theorem == 3 else 0.0)
    judged = model if theorem == 3 else stated
    paper, exact = paper_values(stated, eta, lam), exact_values(judged, eta, lam)
    part = slice(0, 1) if theorem == 1 else slice(1, 3)
    return names[part], np.array(paper[part]), np.array(exact[part])


def _claims(theorem: int, model: AdversarialModel | StandardModel) -> tuple[Claim, ...]:
    if isinstance(model, AdversarialModel):
        names, paper, exact = _adversarial_claims(theorem, model, model.eta, model.lam)
    elif theorem == 4:
        # "Barely" needs a yardstick: the other gradient sets the scale, and is not itself a claim.
        result = model.exact()
        names, paper = ["∂L/∂w1"], np.zeros(2)
        exact = np.array([result.grad_desirable, result.grad_undesirable])
    else:
        # For w2 to converge to 0, its gradient must also vanish there.
        names, paper = ["∂L/∂w2", "∂L/∂w2 at w2 = 0"], np.array([model.paper().grad_undesirable, 0])
        exact = np.array([at.exact().grad_undesirable for at in (model, model.replace(w2=0))])
    errors = _errors(paper, exact)
    return tuple(map(Claim, names, paper.tolist(), exact.tolist(), errors.tolist()))


def _error(theorem: int, model: AdversarialModel | StandardModel) -> float:
    return max(claim.error for claim in _claims(theorem, model))


def _adversarial_reasons(theorem: int, model: AdversarialModel, tolerance: float) -> list[str]:
    """Restore the assumptions one by one, and name those that account for the error."""
    if theorem == 3 and model.w1 <= 0:
        return [f"The theorem assumes w1 > 0, and w1 is {model.w1:g}."]
    reasons = []
    if model.t != 0.5:
        reasons.append(f"The theorem assumes t = 0.5, and t is {model.t:g}.")
    w1 = model.w1 if theorem == 3 else 0.0
    noisy, quiet = (_error(theorem, model.replace(t=0.5, v=v)) for v in (model.v, 0.0))
    if noisy > tolerance and (quiet <= tolerance or abs(noisy - quiet) > tolerance):
        reasons.append(
            f"The proof assumes a small v, but w1·z1 has standard deviation {w1 * model.v:.3g} "
            f"beside η = {model.eta:g}, so z1 sways the classifier."
        )
    if quiet <= tolerance or noisy <= tolerance:
        return reasons

    # What is left is the proofs' two approximations. Each costs about twice its miss rate.
    against = ndtr(-model.eta * np.sqrt(model.d))
    margin = model.eta + model.lam * (1 + w1)
    unsaturated = expit(-margin) if theorem > 1 else -np.inf
    notable = min(tolerance / 2, max(against, unsaturated))
    if against >= notable:
        reasons.append(
            "The proof assumes that the attack pushes towards q, but η·√d is so small that the "
            f"features point against q in {against:.1%} of samples."
        )
    if unsaturated >= notable:
        reasons.append(
            "The proof assumes a saturated sigmoid, σ ≈ (1 + q)/2, but a typical attacked margin "
            f"is only {margin:.3g}, where σ is {expit(margin):.2f}."
        )
    return reasons


def _standard_reasons(theorem: int, model: StandardModel, tolerance: float) -> list[str]:
    reasons = []
    uniform = model.replace(t=0.5)
    if theorem == 5 and abs(model.replace(w2=0).exact().grad_undesirable) > _ROUNDING:
        reasons.append(
            f"The theorem assumes t = 0.5. With t = {model.t:g} and P(q = +1) = {model.p_plus:g}, "
            "the OOD data pull w2 to a value other than 0."
        )
    if not reasons or _error(theorem, uniform) > tolerance:
        other = abs(model.w2) * np.hypot(model.kappa, model.sigma2)
        sign_is_right = theorem == 5 and not reasons
        reasons.append(
            "The proof assumes σ1 ≪ σ2 and w·z ≈ w2·z2, but w1·z1 has a typical size of "
            f"{abs(model.w1) * model.sigma1:.3g} beside {other:.3g} for w2·z2."
        )
        if sign_is_right:
            reasons.append("Only Eq. 20's value is off: the gradient still has the sign of w2.")
    return reasons
