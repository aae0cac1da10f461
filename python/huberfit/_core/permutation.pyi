from collections.abc import Sequence

from huberfit._utils.arrays import Floats

def compute_permuted_statistics(
    dosages: Floats,
    norms: Floats,
    basis: Floats,
    scores: Floats,
    first_rows: Sequence[int],
    stop_rows: Sequence[int],
    priors: Floats,
    permutations: int,
    seed: int,
) -> tuple[Floats, Floats]:
    """Return the maxima and the sums of PermutedStatistics in permutation.hpp."""
