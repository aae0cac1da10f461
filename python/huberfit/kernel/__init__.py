"""Huber regression in a reproducing-kernel Hilbert space."""

from huberfit.kernel.estimator import KernelHuberRegressor

__all__ = ["KernelHuberRegressor"]
