"""Many runs at once: comparisons over seeds, the paper's recipes, their records, OOD sourcing."""

from oatlab.experiments.comparison import compare
from oatlab.experiments.recipes import recipe
from oatlab.experiments.records import recorded, recorded_model
from oatlab.experiments.sweeps import reproduce, start

__all__ = ["compare", "recipe", "recorded", "recorded_model", "reproduce", "start"]
