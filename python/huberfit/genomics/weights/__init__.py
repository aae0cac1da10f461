"""Models that predict molecular phenotypes from the variants near them."""

from huberfit.genomics.weights.predictdb import PredictionWeights
from huberfit.genomics.weights.training import prediction_weights

__all__ = ["PredictionWeights", "prediction_weights"]
