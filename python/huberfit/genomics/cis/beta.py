"""The beta approximation to a permutation null.

The minimum of k independent uniform p-values is Beta(1, k). For linked variants that holds
approximately at an effective number of degrees of freedom. That number is chosen so that the moment
estimate of the first shape is 1, and both shapes are then fitted by maximum likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from huberfit._core.stats import compute_log_t_pvalue
from huberfit._utils.arrays import Floats
from huberfit._utils.distributions import compute_log_beta_cdf

_TIE_TOLERANCE = 1e-4  # relative; the permutations are in single precision
_GRID_POINTS = 48
_MIN_DISTINCT_MAXIMA = 50  # to fit three parameters
_MAX_DF_RATIO = 100  # between the effective and the nominal degrees of freedom, either way


class BetaFit(NamedTuple):
    shape1: float
    shape2: float
    df: float


BETA_COLUMNS = ["beta_shape1", "beta_shape2", "true_df"]


def compute_correlation_pvalue(r2: Floats, df: Floats | float) -> Floats:
    """Return the two-sided p-value of a squared correlation."""
    return np.asarray(special.betainc(df / 2, 0.5, 1 - r2))


def compute_gene_level_pvalues(observed_max: float, maxima: Floats, df: int) -> dict[str, float]:
    """Return tensorQTL's columns, from the observed maximum r² and that of each permutation."""
    exceedance_count = np.count_nonzero(maxima >= observed_max * (1 - _TIE_TOLERANCE))
    columns = {"pval_perm": float(exceedance_count + 1) / (len(maxima) + 1)}
    fit = fit_beta(maxima, df)
    return columns if fit is None else columns | compute_beta_pvalues(observed_max, fit)


def compute_beta_pvalues(observed_max: float, fit: BetaFit) -> dict[str, float]:
    """Return the columns of the beta approximation for an observed maximum r²."""
    log_p = compute_log_t_pvalue(
        np.sqrt(fit.df * observed_max / max(1 - observed_max, 1e-16)), fit.df
    )
    log_p_beta = float(compute_log_beta_cdf(log_p, fit.shape1, fit.shape2))
    return {
        "beta_shape1": fit.shape1,
        "beta_shape2": fit.shape2,
        "true_df": fit.df,
        "pval_true_df": np.exp(log_p),
        "pval_beta": np.exp(log_p_beta),
        "neg_log10_pval_beta": abs(log_p_beta) / np.log(10),
    }


def fit_beta(maxima: Floats, df: float) -> BetaFit | None:
    """Fit the maximum r² of each permutation; None if too few are distinct or the fit fails."""
    distinct_count = 1 + np.count_nonzero(np.diff(np.sort(maxima)) > _TIE_TOLERANCE * maxima.mean())
    if distinct_count < _MIN_DISTINCT_MAXIMA or maxima.max() >= 1:
        return None
    pvalues = _InterpolatedPValues(maxima)
    df = _solve_effective_df(pvalues, df)
    shapes = _maximise_beta_likelihood(pvalues(df))
    return shapes and BetaFit(*shapes, df)


def compute_nominal_threshold(level: float, fit: Floats, df: Floats) -> Floats:
    """Return, per BetaFit row of `fit`, the p-value at `df` whose beta p-value is `level`."""
    shape1, shape2, true_df = fit.T
    one_minus_r2 = special.betaincinv(true_df / 2, 0.5, special.betaincinv(shape1, shape2, level))
    return compute_correlation_pvalue(1 - one_minus_r2, df)


class _InterpolatedPValues:
    """The maxima's p-values at any df, from a grid in √−log(1 − r²), where log p is smooth."""

    def __init__(self, maxima: Floats) -> None:
        self._points = np.sqrt(-np.log1p(-np.sort(maxima)))
        self._grid = np.linspace(self._points[0], self._points[-1], _GRID_POINTS)
        self._grid_r2 = -np.expm1(-(self._grid**2))

    def __call__(self, df: float) -> Floats:
        log_pvalues = np.log(compute_correlation_pvalue(self._grid_r2, df).clip(1e-300, 1 - 1e-12))
        return np.asarray(np.exp(np.interp(self._points, self._grid, log_pvalues)))


def _estimate_shapes_by_moments(pvalues: Floats) -> Floats:
    mean = pvalues.mean()
    deviations = pvalues - mean
    total = mean * (1 - mean) * len(pvalues) / max(np.square(deviations).sum(), 1e-300) - 1
    return np.array([mean * total, (1 - mean) * total])


def _solve_effective_df(pvalues: _InterpolatedPValues, nominal_df: float) -> float:
    """Return the df at which the moment estimate of shape1 is 1, or else `nominal_df`."""
    from scipy import optimize

    def compute_log_shape1(log_df: float) -> float:
        return float(np.log(_estimate_shapes_by_moments(pvalues(np.exp(log_df)))[0]))

    lower, upper = np.log([nominal_df / _MAX_DF_RATIO, nominal_df * _MAX_DF_RATIO])
    if not compute_log_shape1(lower) > 0 > compute_log_shape1(upper):
        return nominal_df
    return float(np.exp(optimize.brentq(compute_log_shape1, lower, upper, xtol=1e-6)))


def _maximise_beta_likelihood(pvalues: Floats) -> tuple[float, float] | None:
    """Solve the score equations in the log shapes; the root is unique. None on failure."""
    from scipy import optimize

    mean_logs = np.array([np.log(pvalues).mean(), np.log1p(-pvalues).mean()])

    def evaluate_equations(log_shapes: Floats) -> tuple[Floats, Floats]:
        """Return E[log p, log(1 − p)] / `mean_logs` − 1 and its Jacobian."""
        shapes = np.exp(log_shapes)
        expected_logs = special.digamma(shapes) - special.digamma(shapes.sum())
        information = np.diag(special.zeta(2, shapes)) - special.zeta(2, shapes.sum())  # trigamma
        return expected_logs / mean_logs - 1, information * shapes / mean_logs[:, None]

    start = np.log(_estimate_shapes_by_moments(pvalues))
    solution = optimize.root(evaluate_equations, start, jac=True, tol=1e-7)
    shape1, shape2 = np.exp(solution.x).tolist()
    return (shape1, shape2) if solution.success else None
