from huberfit._utils.arrays import Floats

MAGNITUDE_EDGES: Floats  # the lower edges of the bins of one sign, in scales

def compute_clipped_sums(
    values: Floats, weights: Floats | None, column: Floats | None, centre: float, tau: float, /
) -> tuple[float, float, float, float, float, float]: ...
def count_by_magnitude(
    values: Floats, weights: Floats | None, column: Floats | None, centre: float, scale: float, /
) -> Floats: ...
def combine_clipped_terms(
    values: Floats,
    column: Floats | None,
    first: tuple[float, float, float],
    second: tuple[float, float, float],
    /,
) -> Floats:
    """The sum of two terms factor·ψ_tau(values − centre·column), each (centre, tau, factor)."""

def compute_gap_weights(counts: Floats, /) -> Floats:
    """The inlier weight at each bin of `count_by_magnitude`; empty if all are 1."""

def find_rows_with_gaps(deviations: Floats, scales: Floats, /) -> list[int]:
    """The rows of a C-ordered matrix whose `compute_gap_weights` is not empty."""
