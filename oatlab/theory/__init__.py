"""The paper's feature models, each as the paper has it, exactly, and by simulation."""

from oatlab.theory.adversarial import AdversarialModel
from oatlab.theory.standard import StandardModel
from oatlab.theory.tsipras import TsiprasModel
from oatlab.theory.verdicts import error_map, verdict

__all__ = ["AdversarialModel", "StandardModel", "TsiprasModel", "error_map", "verdict"]
