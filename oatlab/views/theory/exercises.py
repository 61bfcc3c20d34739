"""Checks for the simulations that a student writes in notebooks 02 and 03."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oatlab.messages import UserError
from oatlab.theory import AdversarialModel, StandardModel
from oatlab.theory.gaussian import Array

# About six standard errors of the noisiest case at 20,000 samples: luck does not fail an answer.
_ALLOWED = 0.03
_ADVERSARIAL = [
    AdversarialModel(eta=5, lam=1),
    AdversarialModel(eta=0.1, lam=0.5),
    AdversarialModel(eta=1, lam=0.5, w1=1, v=1),
]
_STANDARD = [StandardModel(), StandardModel(sigma1=1), StandardModel(w2=0, t=0.9, p_plus=0.8)]
_EXERCISES: dict[str, tuple[list[Any], list[str], str]] = {
    "shift": (
        _ADVERSARIAL,
        ["shift"],
        "∇z L is (σ(w·z) − t)·w. Add λ times its sign to z, and average q·(z̄k − zk) over k ≥ 2.",
    ),
    "gradients": (
        _ADVERSARIAL,
        ["grad_robust", "grad_nonrobust"],
        "∂L/∂w is (σ(w·z̄) − t)·z̄, with the attacked features z̄ in both places.",
    ),
    "standard gradients": (
        _STANDARD,
        ["grad_desirable", "grad_undesirable"],
        "∂L/∂w is (σ(w·z) − t)·z. Take t from the model: it is not always 0.5.",
    ),
}


def check(exercise: str, simulation: Callable[[Any], Any]) -> None:
    """Run `simulation(model)` on three models, and print it beside the exact and paper's values."""
    if exercise not in _EXERCISES:
        raise UserError(f"There is no exercise {exercise!r}. Choose from {list(_EXERCISES)}.")
    models, fields, hint = _EXERCISES[exercise]
    for model in models:
        answer = simulation(model)
        if answer is None or answer is ...:
            print("Not written yet. Fill in the function above and run this cell again.")
            return
        yours = _numbers(answer, len(fields))
        if yours is None:
            wanted = "one number" if len(fields) == 1 else "two numbers, one for each weight"
            print(f"Not yet. Return {wanted}, averaged over the samples.")
            return
        exact, paper = _values(model.exact(), fields), _values(model.paper(), fields)
        print(f"{model}\n    yours {_show(yours)}   exact {_show(exact)}   paper {_show(paper)}")
        if not _close(yours, exact):
            print(f"Not yet. {_diagnosis(model, fields, yours)}{hint}")
            return
    print("Right: your simulation agrees with the exact values in all three cases.")


def _diagnosis(model: Any, fields: list[str], yours: Array) -> str:
    mistakes = {
        "The sign is reversed. ": -_values(model.exact(), fields),
        "That is the paper's approximation; simulate the model itself. ": (
            _values(model.paper(), fields)
        ),
    }
    if fields == ["shift"]:
        mistakes["The two values of q cancel unless you multiply by q. "] = np.zeros(1)
    elif isinstance(model, AdversarialModel):
        mistakes["That is the gradient with no attack. "] = _values(
            model.replace(lam=0).exact(), fields
        )
    return next((text for text, value in mistakes.items() if _close(yours, value)), "")


def _numbers(answer: Any, count: int) -> Array | None:
    try:
        return np.array(answer, dtype=float).reshape(count)
    except (TypeError, ValueError):
        return None


def _values(result: object, fields: list[str]) -> Array:
    return np.array([getattr(result, field) for field in fields])


def _close(first: Array, second: Array) -> bool:
    return bool(np.all(np.abs(first - second) <= _ALLOWED))


def _show(values: Array) -> str:
    return ", ".join(f"{round(value, 3) + 0.0:.3f}" for value in values)
