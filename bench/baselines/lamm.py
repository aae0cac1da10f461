"""The Huber lasso by local adaptive majorise-minimisation (LAMM), in NumPy."""

import numpy as np

from bench.baselines.optimality import compute_kkt_violations


def compute_huber_loss(residuals, tau):
    clipped = residuals.clip(-tau, tau)
    return np.mean(clipped * (residuals - clipped / 2))


def fit_lamm_path(X, y, alphas, tau, tol=1e-4, min_phi=1e-3, inflation=1.5):
    """Return the coefficients (features × alphas) and intercepts of a warm-started path.

    A step minimises the penalty plus an isotropic quadratic of curvature φ, which is raised until
    the quadratic majorises the loss at the new point.
    """
    n, p = X.shape
    means = X.mean(axis=0)
    X = np.column_stack([np.ones(n), X - means])
    coef = np.append(np.median(y), np.zeros(p))
    residuals, phi = y - coef[0], min_phi
    path = []
    for alpha in alphas:
        l1_weights = np.append(0, np.full(p, alpha))
        while True:
            negative_gradient = X.T @ residuals.clip(-tau, tau) / n
            if compute_kkt_violations(negative_gradient, coef, l1_weights).max() <= tol * alpha:
                break
            loss, phi = compute_huber_loss(residuals, tau), max(min_phi, phi / inflation)
            while True:
                gradient_point = coef + negative_gradient / phi
                trial = np.sign(gradient_point) * np.maximum(
                    np.abs(gradient_point) - l1_weights / phi, 0
                )
                step, residuals = trial - coef, y - X @ trial
                majoriser = loss - negative_gradient @ step + phi / 2 * step @ step
                if compute_huber_loss(residuals, tau) <= majoriser + 1e-15 * loss:
                    break
                phi *= inflation
            coef = trial
        path.append(coef)
    coefs = np.transpose(path)
    return coefs[1:], coefs[0] - means @ coefs[1:]
