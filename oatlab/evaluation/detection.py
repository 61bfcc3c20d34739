"""OOD detection by the largest softmax probability (Hendrycks and Gimpel, 2017)."""

from scipy import stats
from torch import nn

from oatlab.data import ImageSet
from oatlab.evaluation.batches import classify


def detection_auroc(model: nn.Module, own: ImageSet, other: ImageSet) -> float:
    """The chance that the model is surer of a random target image (`own`) than of an `other`."""
    sure, unsure = (classify(model, images)[1] for images in (own, other))
    return float(stats.mannwhitneyu(sure, unsure).statistic) / (len(own) * len(other))
