"""The thresholds of Sun, Zhou and Fan (2020), which grow with n so as to estimate the mean."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import norm

from huberfit._calibration.intercept import compute_censoring_target
from huberfit._calibration.rules import CalibratedFit
from huberfit._calibration.zero_scale import ZeroScaleCause, diagnose_zero_scale
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._linear.folds import Fold, make_folds
from huberfit._linear.regression_data import (
    Fit,
    InMemoryData,
    RegressionData,
    RowBlock,
    whiten_coef,
)
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats

_CV_FOLDS = 3
_CV_MULTIPLES = (0.5, 1.0, 1.5)
_LEPSKI_RANGE, _LEPSKI_RATIO = 3.0, 1.5


def moment_tau(
    errors: ArrayLike,
    delta: float = 1.0,
    *,
    n_features: int | None = None,
    t: float | None = None,
    multiple: float = 1.0,
) -> float:
    """Return the threshold for errors with a finite moment of order 1 + δ.

    τ = multiple·ν·(n/t)^(1/(1+δ)), where ν^(1+δ) is the mean of |error − mean error|^(1+δ).
    Moments beyond the second change nothing, so a δ above 1 counts as 1.

    Parameters
    ----------
    errors : array of shape (n,)
        Residuals of a pilot fit or, more conservatively, the responses.
    delta : float
        Positive.
    n_features : int, optional
        For a sparse fit: sets t = log(n_features), so that n/t is the effective sample size.
    t : float, optional
        The error bound holds with probability about 1 − exp(−t). The default is log n.
    multiple : float
        The constant that the theory does not specify.

    Examples
    --------
    >>> moment_tau([-1.0, 1.0, -1.0, 1.0], t=1)
    2.0
    """
    values = np.asarray(errors, dtype=np.float64)
    if values.ndim != 1 or len(values) < 2 or not np.isfinite(values).all():
        raise ValueError("errors must be a vector of at least two finite numbers")
    if n_features is not None and (t is not None or n_features < 2):
        raise ValueError("n_features must be at least 2, and cannot be given together with t")
    if t is None:
        t = math.log(n_features or len(values))
    for name, value in [("delta", delta), ("t", t), ("multiple", multiple)]:
        if not value > 0:
            raise ValueError(f"{name} must be positive, not {value!r}")
    order = 1 + min(delta, 1.0)
    deviations = np.abs(values - values.mean())
    max_deviation = deviations.max() or 1.0
    moment_sum = np.sum((deviations / max_deviation) ** order)
    return float(multiple * max_deviation * (moment_sum / t) ** (1 / order))


def fit_cv(data: InMemoryData, random_state: object) -> CalibratedFit:
    """Fit with the τ that minimises the held-out absolute error.

    The candidates are the paper's c·sd(y)·√(n/log n). Since sd(y) includes the signal and every
    outlier, smaller candidates are added, down to the MAD rule's τ.
    """
    weights = data.responses.apply_weights(np.ones(len(data.y)))
    if (row_count := np.count_nonzero(weights)) < _CV_FOLDS:
        raise ValueError(f'tau="cv" needs at least {_CV_FOLDS} rows, not n_samples={row_count}')
    mad_fit = data.solve_mad()
    if mad_fit.tau == 0 and diagnose_zero_scale(data, mad_fit)[0] is ZeroScaleCause.EXACT:
        return CalibratedFit(mad_fit)
    centred = data.responses._replace(values=data.y - np.average(data.y, weights=data.weights))
    base_tau = centred.compute_norm() / math.sqrt(math.log(data.n))
    taus = [base_tau * multiple for multiple in _CV_MULTIPLES]
    if 0 < mad_fit.tau < taus[0]:
        smaller_taus = mad_fit.tau * 2.0 ** np.arange(8)
        taus = [*smaller_taus[smaller_taus < taus[0]], *taus]
    folds = make_folds(_CV_FOLDS, None, data.y, weights, random_state=random_state)
    losses = sum(_compute_held_out_losses(data, weights, fold, taus) for fold in folds)
    return CalibratedFit(data.solve(taus[int(np.argmin(losses))], mad_fit.coef))


def _compute_held_out_losses(
    data: InMemoryData, weights: Floats, fold: Fold, taus: list[float]
) -> Floats:
    """Return each τ's absolute error on `fold` minus the first τ's.

    The difference is computed per row, so that an extreme response causes no cancellation.
    """
    problem = RegressionProblem(data.design, fold.compute_training_weights(weights), data.ridge)
    fits = [problem.solve(data.y, HUBER, taus[0])]
    for tau in taus[1:]:
        fits.append(problem.solve(data.y, HUBER, tau, fits[-1].coef))
    changes = np.array([data.design.multiply(fit.coef - fits[0].coef)[fold.test] for fit in fits])
    bounds = np.abs(changes)
    residuals = np.clip(fits[0].residuals[fold.test], -bounds, bounds)
    excess_losses: Floats = (np.abs(residuals - changes) - np.abs(residuals)) @ weights[fold.test]
    return excess_losses


def fit_lepski(data: RegressionData) -> CalibratedFit:
    """Fit with the smallest τ_j = σ_j·√(n/log n) within the error bound of every larger τ_k's fit.

    The σ_j increase by factors of 1.5 from a third of a pilot scale to three times it. The pilot
    scale is the root mean square of the tuning-free fit's ψ. It equals least squares' under light
    tails, and is bounded when a few responses are extreme.
    """
    if data.matrix_free:
        raise ValueError('tau="lepski" cannot be used with this many columns; use tau="auto"')
    target = compute_censoring_target(data.n, data.parameter_count)
    residual_df = data.n - data.parameter_count
    pilot = data.solve_censored(target) if target < data.n else None
    if pilot is None or pilot.tau == 0:
        pilot = data.solve(math.inf)
    psi_norms, max_entries = np.array(data.gather(_compute_norms, pilot.residuals, pilot.tau)).T
    if residual_df < 1 or not psi_norms.any():
        return CalibratedFit(pilot)
    grid_size = math.ceil(math.log(_LEPSKI_RANGE**2, _LEPSKI_RATIO)) + 1
    pilot_scale = norm(psi_norms) / math.sqrt(residual_df)
    sigmas = pilot_scale / _LEPSKI_RANGE * _LEPSKI_RATIO ** np.arange(grid_size)
    t = math.log(data.n)
    fits: list[Fit] = [pilot]
    for sigma in sigmas[::-1]:
        fits.insert(0, data.solve(sigma * math.sqrt(data.n / t), fits[0].coef))
    bounds = 8 * max_entries.max() * sigmas * math.sqrt(data.parameter_count * t / data.n)
    whitened = [whiten_coef(data, fit.coef) for fit in fits[:-1]]
    return CalibratedFit(fits[select_lepski_index(whitened, bounds)])


def select_lepski_index(estimates: Sequence[Floats], bounds: Floats) -> int:
    """Return the smallest j with ‖estimates[k] − estimates[j]‖ ≤ bounds[k] for every k > j."""
    count = len(estimates)
    return next(
        j
        for j in range(count)
        if all(norm(estimates[k] - estimates[j]) <= bounds[k] for k in range(j + 1, count))
    )


def _compute_norms(block: RowBlock, residuals: ResidualArray, tau: float) -> tuple[float, float]:
    """Return the Euclidean norm of ψ and the maximum norm of the whitened rows."""
    is_active = residuals.apply_weights(np.ones(len(residuals.values))) > 0
    tiles = block.iterate_tiles(np.eye(block.basis.shape[1]))
    max_entry = max(np.abs(tile[is_active[rows]]).max(initial=0) for rows, _, tile in tiles)
    return residuals._replace(values=HUBER.psi(residuals.values, tau)).compute_norm(), max_entry
