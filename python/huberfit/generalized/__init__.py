"""Huber regression under a link function (Draxler's generalized Huber loss)."""

from huberfit.generalized.estimator import GeneralizedHuberRegressor
from huberfit.generalized.links import Link
from huberfit.generalized.objective import GeneralizedHuberObjective

__all__ = ["GeneralizedHuberObjective", "GeneralizedHuberRegressor", "Link"]
