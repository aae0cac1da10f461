from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from huberfit._core.design import Design
from huberfit._utils.arrays import Floats

def count_tile_bytes(sample_count: int, marker_count: int) -> int: ...
def store_markers(
    calls: NDArray[np.uint8],
    samples: NDArray[np.intp],
    min_frequency: float,
    max_missing_rate: float,
    first_marker: int,
    tiles: NDArray[np.uint8],
    threads: int,
) -> Floats:
    """See marker_storage.hpp. `calls` are rows of a .bed file."""

class GenotypeDesign(Design):
    """Samples × standardised markers. The rounded products take and return a vector per row."""

    def __init__(
        self, tiles: NDArray[np.uint8], sample_count: int, means: Floats, inverse_scales: Floats
    ) -> None: ...
    def multiply_rounded(
        self, coefs: NDArray[np.float32], precise: bool = False, threads: int = 1
    ) -> NDArray[np.float32]: ...
    def multiply_transposed_rounded(
        self, vectors: NDArray[np.float32], precise: bool = False, threads: int = 1
    ) -> NDArray[np.float32]: ...
    def copy_columns(self, markers: Sequence[int]) -> NDArray[np.float32]: ...
