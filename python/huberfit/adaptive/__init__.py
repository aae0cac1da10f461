"""Huber regression with a threshold chosen from the data."""

from huberfit._calibration.moment_rules import moment_tau
from huberfit._linear.rank import RankWarning
from huberfit.adaptive.estimator import AdaptiveHuberRegressor

__all__ = ["AdaptiveHuberRegressor", "RankWarning", "moment_tau"]
