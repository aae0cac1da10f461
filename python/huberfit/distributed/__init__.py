"""Huber regression on partitioned rows, on a Dask cluster or on this machine."""

from huberfit.distributed.estimator import DistributedHuberRegressor

__all__ = ["DistributedHuberRegressor"]
