"""The figures and sliders of notebooks 01-03. Nothing here imports torch."""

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
