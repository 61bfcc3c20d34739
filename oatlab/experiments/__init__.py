"""Many runs at once: comparisons over seeds, the paper's recipes, and OOD sourcing."""

from oatlab.experiments.comparison import compare
from oatlab.experiments.recipes import recipe
from oatlab.experiments.sweeps import reproduce, start

__all__ = ["compare", "recipe", "reproduce", "start"]
