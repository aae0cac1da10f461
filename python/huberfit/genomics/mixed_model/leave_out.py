"""The mixed model's equations with each group of markers left out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.genomics.mixed_model.kinship import Kinship, Vectors, compute_dots
from huberfit.genomics.mixed_model.lanczos import MAX_ITERATIONS

# A residual e shrinks the left-out markers' scores s by a fraction of about ‖e‖²/(2·‖s‖²·δ/M).
_MAX_SHRINKAGE = 0.004
_MIN_RATE = 0.2  # the squared residual is never expected to fall by more in one step
_MIN_RESIDUAL, _MAX_RESIDUAL = 0.003, 0.02  # relative to the response


def solve_without_groups(
    kinship: Kinship, responses: Floats, ratios: Floats, starts: Floats, left_out: Sequence[int]
) -> Vectors:
    """(I + δK)⁻¹y, responses × `left_out` groups × samples, by conjugate gradients from `starts`,
    which are the solutions with every marker."""
    excluded, count = kinship.markers.excluded, len(responses)
    groups = [*left_out] * count
    multipliers = np.repeat(ratios, len(left_out))[:, None].astype(np.float32)
    multipliers /= kinship.count_markers(groups)

    def repeat_per_group(vectors: Floats | Vectors) -> Vectors:
        return np.repeat(vectors.astype(np.float32), len(left_out), axis=0)

    # Subtracting a group's own term keeps the rounding errors small, and most operands zero.
    scores = kinship.multiply_transposed(starts.astype(np.float32), precise=True)
    group_scores = np.zeros((len(groups), scores.shape[1]), np.float32)
    for row, group in enumerate(groups):
        group_scores[row, excluded[group]] = scores[row // len(left_out), excluded[group]]
    fitted = repeat_per_group(kinship.multiply_markers(scores, precise=True))
    fitted -= kinship.multiply_markers(group_scores)
    norms = repeat_per_group(np.vecdot(responses, responses)[:, None])
    targets = 2 * _MAX_SHRINKAGE * multipliers * compute_dots(group_scores, group_scores)
    targets = np.clip(
        np.where(targets, targets, np.inf), _MIN_RESIDUAL**2 * norms, _MAX_RESIDUAL**2 * norms
    )
    del group_scores
    solutions, residuals = (
        repeat_per_group(starts),
        repeat_per_group(responses - starts) - multipliers * fitted,
    )

    _run_conjugate_gradients(kinship, np.array(groups), multipliers, solutions, residuals, targets)
    return solutions.reshape(count, len(left_out), -1)


def _run_conjugate_gradients(
    kinship: Kinship,
    groups: NDArray[np.intp],
    multipliers: Vectors,
    solutions: Vectors,
    residuals: Vectors,
    targets: Vectors,
) -> None:
    """Update `solutions` until each squared residual is within its target."""
    rows, directions, errors = np.arange(len(groups)), residuals, compute_dots(residuals, residuals)
    is_open = (errors > targets)[:, 0]
    for iteration in range(MAX_ITERATIONS):
        if not is_open.any():
            return
        rows, directions, residuals = rows[is_open], directions[is_open], residuals[is_open]
        scores = kinship.multiply_transposed(directions, groups[rows].tolist())
        products = directions + multipliers[rows] * kinship.multiply_markers(scores)
        steps = compute_dots(residuals, directions) / compute_dots(directions, products)
        solutions[rows] += steps * directions
        residuals -= steps * products
        previous, errors = errors[is_open], compute_dots(residuals, residuals)
        directions = residuals + errors / previous * directions
        # After the first, step lengths and rates vary little: the last step needs no products.
        rates = np.maximum(errors / previous, _MIN_RATE) if iteration else 1
        is_open = (errors * rates > targets[rows])[:, 0]
        solutions[rows[~is_open]] += (steps * directions)[~is_open]
