"""The paper's feature models, each as the paper has it, exactly, and by simulation."""

from oatlab.theory.adversarial import AdversarialModel
from oatlab.theory.standard import StandardModel

__all__ = ["AdversarialModel", "StandardModel"]
