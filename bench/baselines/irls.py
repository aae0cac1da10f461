"""Huber regression by iteratively reweighted least squares."""

import numpy as np
from scipy.linalg import solve


def solve_irls(X, y, tau=None, tol=1e-8, max_iter=500):
    """Return the coefficients, intercept first. `tau=None` is 1.345·MAD at each iteration."""
    design = np.column_stack([np.ones(len(y)), X])
    coef = solve(design.T @ design, design.T @ y, assume_a="pos")
    for _ in range(max_iter):
        abs_residuals = np.abs(y - design @ coef)
        threshold = 1.345 * np.median(abs_residuals) / 0.6744897501960817 if tau is None else tau
        weighted_transpose = design.T * (threshold / np.maximum(abs_residuals, threshold))
        previous, coef = (
            coef,
            solve(weighted_transpose @ design, weighted_transpose @ y, assume_a="pos"),
        )
        if np.abs(coef - previous).max() <= tol * np.abs(coef).max():
            break
    return coef
