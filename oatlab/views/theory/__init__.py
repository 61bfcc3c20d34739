"""The figures and sliders of notebooks 01-03. Nothing here imports torch."""

from oatlab.views.theory.boundary import explore_attack, explore_boundary
from oatlab.views.theory.theorems import error_maps, explore_label, explore_theorems
from oatlab.views.theory.tradeoff import explore_tradeoff, tradeoff_training
from oatlab.views.theory.training import alpha_sweep

__all__ = [
    "alpha_sweep",
    "error_maps",
    "explore_attack",
    "explore_boundary",
    "explore_label",
    "explore_theorems",
    "explore_tradeoff",
    "tradeoff_training",
]
