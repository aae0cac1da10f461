from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats

RECORD_DTYPE: np.dtype[np.void]  # Association in records.hpp
STATISTIC_BIN_COUNT: int
STATISTIC_BIN_WIDTH: float

def format_table(
    columns: Sequence[tuple[NDArray[Any], bytes | None, Floats | None]], separator: str
) -> NDArray[np.uint8]:
    """Each column is the (values, labels, neg_log10) of TableColumn in table_writer.hpp."""

class NullModel: ...

def make_huber_null(
    basis: Floats, residuals: Floats, tau: float, use_mad_rule: bool
) -> NullModel: ...
def make_pseudo_response_null(
    basis: Floats,
    scores: Floats,
    trait: Floats,
    residuals: Floats,
    weights: Floats,
    transform: tuple[Floats, Floats],
    psi: tuple[Floats, Floats],
    information_ratio: float,
    variance_ratio: float,
    tau: float,
    clipped_fraction: float,
) -> NullModel: ...

class Scanner:
    """See scanner.hpp. It and its null models serve one thread at a time."""

    def __init__(
        self,
        basis: Floats,
        nulls: Sequence[NullModel],
        samples: NDArray[np.intp],
        refit_below: float,
        report_below: float,
        min_frequency: float,
        min_count: float,
        unequal_variances: bool,
    ) -> None: ...
    def scan_calls(
        self, calls: NDArray[np.uint8], factors: Floats | None = None
    ) -> NDArray[np.void]:
        """`calls` has a row per variant."""
    def scan_dosages(
        self,
        dosages: NDArray[np.floating],
        factors: Floats | None = None,
        adjusted_squares: Floats | None = None,
    ) -> NDArray[np.void]:
        """`dosages` has a column per variant."""
    @property
    def counts(self) -> NDArray[np.int32]: ...
