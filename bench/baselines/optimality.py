"""The optimality conditions of penalised Huber regression, recomputed in NumPy."""

import numpy as np


def compute_kkt_violations(negative_gradients, coefs, l1_weights):
    """Return each coefficient's KKT violation, which is negative for a strictly inactive one."""
    return np.where(
        coefs == 0,
        np.abs(negative_gradients) - l1_weights,
        np.abs(negative_gradients - l1_weights * np.sign(coefs)),
    )


def compute_path_optimality_error(
    X, y, coefs, intercepts, alphas, tau, l1_ratio=1.0, weights=None, factors=1.0
):
    """Return the maximum of KKT violation / alpha along a path, for unstandardised columns.

    `coefs` is features × alphas, and `intercepts` is None if there are none.
    """
    alphas = np.atleast_1d(alphas)
    coefs = np.reshape(coefs, (X.shape[1], len(alphas)))
    weights = np.ones(len(y)) if weights is None else weights
    residuals = y[:, None] - X @ coefs - (0 if intercepts is None else intercepts)
    scores = np.clip(residuals, -tau, tau) * (weights / weights.sum())[:, None]
    penalty_weights = np.reshape(factors, (-1, 1)) * alphas
    negative_gradients = X.T @ scores - (1 - l1_ratio) * penalty_weights * coefs
    kkt_violations = compute_kkt_violations(negative_gradients, coefs, l1_ratio * penalty_weights)
    intercept_violations = 0 if intercepts is None else np.abs(scores.sum(axis=0))
    return float((np.maximum(kkt_violations.max(axis=0), intercept_violations) / alphas).max())


def compute_group_path_optimality_error(
    X, y, coefs, intercepts, alphas, tau, l1_ratio=1.0, size=1, positive=False
) -> float:
    """The largest KKT violation over its ℓ1 weight, for consecutive groups of `size` columns."""
    psi = np.clip(y[:, None] - X @ coefs - intercepts, -tau, tau)
    gradients = X.T @ psi / len(y) - alphas * (1 - l1_ratio) * coefs
    if positive:
        gradients = np.where(coefs > 0, gradients, np.maximum(gradients, 0))
        gradients[coefs < 0] = np.inf
    gradients, blocks = (values.reshape(-1, size, len(alphas)) for values in (gradients, coefs))
    weights, norms = alphas * l1_ratio * np.sqrt(size), np.linalg.norm(blocks, axis=1)
    directions = blocks / np.where(norms > 0, norms, 1)[:, None]
    violations = np.linalg.norm(gradients - weights * directions, axis=1) - weights * (norms == 0)
    return float((np.vstack([violations, np.abs(psi.mean(axis=0))]) / weights).max())
