"""The matrix elastic net by accelerated proximal gradient, with restarts, in NumPy."""

import numpy as np
from scipy.special import huber


def compute_matrix_objective(X, Y, B, alpha, l1_ratio, tau):
    singular_values = np.linalg.svd(B, compute_uv=False)
    penalty = l1_ratio * singular_values.sum() + (1 - l1_ratio) * (singular_values**2).sum() / 2
    return huber(tau, Y - X @ B).sum() / len(X) + alpha * penalty


def solve_matrix_elastic_net(X, Y, alpha, l1_ratio, tau, tolerance=1e-7):
    step_size = len(X) / np.linalg.norm(X, 2) ** 2
    B = extrapolated = np.zeros((X.shape[1], Y.shape[1]))
    momentum_steps = 0
    for _ in range(10_000):
        scores = np.clip(Y - X @ extrapolated, -tau, tau)
        U, singular_values, Vt = np.linalg.svd(
            extrapolated + step_size * X.T @ scores / len(X), full_matrices=False
        )
        singular_values = np.maximum(singular_values - step_size * alpha * l1_ratio, 0) / (
            1 + step_size * alpha * (1 - l1_ratio)
        )
        previous, B = B, U * singular_values @ Vt
        if np.linalg.norm(B - extrapolated) <= tolerance * np.linalg.norm(B):
            break
        momentum_steps = 0 if np.vdot(extrapolated - B, B - previous) > 0 else momentum_steps + 1
        extrapolated = B + momentum_steps / (momentum_steps + 3) * (B - previous)
    return B
