"""Training. Start with algorithm.py; notebooks, the command line and torchrun all drive it."""

from oatlab.training.algorithm import oat_loss
from oatlab.training.config import Config
from oatlab.training.run import Run

__all__ = ["Config", "Run", "oat_loss"]
