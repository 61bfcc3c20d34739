"""The figures and sliders of notebooks 01-03. Nothing here imports torch."""

from oatlab.exercises import Function, notebook02, notebook03
from oatlab.messages import UserError
from oatlab.views.theory.boundary import explore_attack, explore_boundary
from oatlab.views.theory.theorems import (
    convergence,
    error_maps,
    explore_label,
    explore_theorems,
    gradients,
    label_map,
)
from oatlab.views.theory.tradeoff import explore_tradeoff, tradeoff_training
from oatlab.views.theory.training import alpha_sweep, explore_training

__all__ = [
    "alpha_sweep",
    "check",
    "convergence",
    "error_maps",
    "explore_attack",
    "explore_boundary",
    "explore_label",
    "explore_theorems",
    "explore_tradeoff",
    "explore_training",
    "gradients",
    "label_map",
    "tradeoff_training",
]


def check(exercise: str, simulation: Function) -> None:
    """Say whether `simulation(model)` gives the exact values, with a hint if it does not."""
    exercises = {
        "shift": notebook02.shift,
        "gradients": notebook02.gradients,
        "standard gradients": notebook03.gradients,
    }
    if exercise not in exercises:
        raise UserError(f"There is no exercise {exercise!r}. Choose from {list(exercises)}.")
    print(exercises[exercise].feedback(simulation) or "Right.")
