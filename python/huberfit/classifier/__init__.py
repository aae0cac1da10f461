"""Classification with Zhang's modified Huber loss."""

from huberfit.classifier.estimator import HuberClassifier

__all__ = ["HuberClassifier"]
