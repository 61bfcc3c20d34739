"""Clean and robust accuracy, with intervals, and warnings when a figure cannot be trusted."""

from oatlab.evaluation.accuracy import Report, evaluate

__all__ = ["Report", "evaluate"]
