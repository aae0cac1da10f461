"""The classical robust regressions: M, LTS, S, MM, RANSAC and Theil-Sen."""

from huberfit.robust.lts import LTSRegressor
from huberfit.robust.m_estimator import MEstimator
from huberfit.robust.mm import MMRegressor
from huberfit.robust.outliers import Diagnostics, diagnostics, robust_distances
from huberfit.robust.ransac import RANSACRegressor
from huberfit.robust.reports import GoodnessOfFit, RhoTest
from huberfit.robust.s_estimator import SEstimator
from huberfit.robust.theil_sen import TheilSenRegressor

__all__ = [
    "Diagnostics",
    "GoodnessOfFit",
    "LTSRegressor",
    "MEstimator",
    "MMRegressor",
    "RANSACRegressor",
    "RhoTest",
    "SEstimator",
    "TheilSenRegressor",
    "diagnostics",
    "robust_distances",
]
