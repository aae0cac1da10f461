"""The Huber lasso by coordinate descent, in NumPy."""

import numpy as np

from bench.baselines.optimality import compute_kkt_violations


def fit_cd_path(X, y, alphas, tau, tol=1e-4):
    """Return the coefficients (features × alphas) and intercepts of a warm-started path.

    ψ′ ≤ 1, so each update minimises a quadratic majoriser. A sweep covers only the columns that
    are non-zero or violate their KKT condition.
    """
    n, p = X.shape
    means = X.mean(axis=0)
    X = np.asfortranarray(X - means)
    curvatures = np.mean(X**2, axis=0)
    coef, intercept = np.zeros(p), np.median(y)
    residuals = y - intercept
    coefs, intercepts = [], []

    def sweep_columns(columns, alpha):
        """Update each column once, and return the maximum of |step| × curvature."""
        nonlocal intercept, residuals
        shift = residuals.clip(-tau, tau).mean()
        intercept, residuals, max_update = intercept + shift, residuals - shift, abs(shift)
        for j in columns:
            unpenalised_update = curvatures[j] * coef[j] + X[:, j] @ residuals.clip(-tau, tau) / n
            step = (
                np.sign(unpenalised_update)
                * max(abs(unpenalised_update) - alpha, 0)
                / curvatures[j]
                - coef[j]
            )
            if step:
                coef[j] += step
                residuals -= step * X[:, j]
                max_update = max(max_update, abs(step) * curvatures[j])
        return max_update

    for alpha in alphas:
        while True:
            scores = residuals.clip(-tau, tau) / n
            kkt_violations = compute_kkt_violations(X.T @ scores, coef, alpha)
            if max(kkt_violations.max(), abs(scores.sum())) <= tol * alpha:
                break
            columns = np.flatnonzero((coef != 0) | (kkt_violations > 0))
            while sweep_columns(columns, alpha) > tol * alpha / 2:
                pass
        coefs.append(coef.copy())
        intercepts.append(intercept - means @ coef)
    return np.transpose(coefs), np.array(intercepts)
