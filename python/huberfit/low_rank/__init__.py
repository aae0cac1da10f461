"""Many responses with a low-rank matrix of coefficients."""

from huberfit.low_rank.estimator import LowRankHuberRegressor

__all__ = ["LowRankHuberRegressor"]
