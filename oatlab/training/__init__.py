"""One training step, `Run.step`, driven alike by notebooks, the command line and torchrun."""

from oatlab.training.config import Config
from oatlab.training.run import Run

__all__ = ["Config", "Run"]
