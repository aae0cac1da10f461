"""The call into the core's batch loop, a chunk of responses at a time."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._core.batch import STATUSES, compute_unscaled_standard_errors, fit_batch
from huberfit._core.regression import RegressionProblem
from huberfit._linear.rank import RankWarning
from huberfit._parallel.chunks import limit_job_count, run_chunks
from huberfit._parallel.threads import get_thread_count
from huberfit._utils.arrays import Floats, as_design
from huberfit.many.inputs import Responses, to_dense


class BatchFits(NamedTuple):
    """The fields of BatchFits in batch/batch.hpp."""

    estimates: Floats
    standard_errors: Floats
    clipping_shifts: Floats
    records: NDArray[np.void]  # BatchRecord
    statistics: NDArray[np.void]  # WaldStatistics, responses × hypotheses
    observed_counts: Floats
    clipped_counts: Floats

    @classmethod
    def concatenate(cls, chunks: Sequence[BatchFits]) -> BatchFits:
        if len(chunks) == 1:
            return chunks[0]
        *per_response, observed_counts, clipped_counts = zip(*chunks, strict=True)
        counts = np.sum([observed_counts, clipped_counts], axis=1)
        return cls._make([*map(np.concatenate, per_response), *counts])

    @property
    def status(self) -> NDArray[np.str_]:
        return np.asarray(np.take(STATUSES, self.records["status"]))

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.records["status"] <= STATUSES.index("least_squares")

    @property
    def residual_df(self) -> Floats:
        return np.subtract(self.records["n_used"], self.records["rank"], dtype=np.float64)

    def copy_fields(self, *names: str) -> dict[str, Any]:
        return {name: self.records[name].copy() for name in names}


@dataclass(frozen=True)
class Batch:
    """The model that all responses share; calling it fits a chunk of responses.

    The matrices have a column for each coefficient, the intercept first. BatchRequest in
    batch/batch.hpp describes the fields.
    """

    X: Floats
    fit_intercept: bool
    combinations: Floats
    hypotheses: Sequence[Floats] = ()
    threshold_contrasts: Floats = field(default_factory=lambda: np.empty((0, 0)))
    threshold_multiple: float = 1.5
    threads: int = 1

    def __call__(self, responses: Responses) -> BatchFits:
        results = fit_batch(
            as_design(self.X, self.fit_intercept),
            to_dense(responses.values),
            responses.precisions,
            responses.blocks,
            responses.correlation,
            responses.tau,
            self.combinations,
            self.hypotheses,
            self.threshold_contrasts,
            self.threshold_multiple,
            self.threads,
        )
        return BatchFits(*results)

    def fingerprint(self) -> object:
        return {name: value for name, value in vars(self).items() if name != "threads"}

    def fit_responses(
        self,
        responses: Responses,
        n_jobs: int | None,
        client: Any = None,
        resume: Path | None = None,
    ) -> BatchFits:
        threads = get_thread_count(limit_job_count(n_jobs, len(responses)))
        task = replace(self, threads=threads) if client is None else self
        chunks = responses.split_into_chunks()
        return BatchFits.concatenate(
            run_chunks(task, chunks, client=client, resume=resume, label="fits")
        )

    def check_rank(self, names: Sequence[Any]) -> int:
        """Return the rank. Warn of aliased columns, and raise if a hypothesis is inestimable."""
        design = as_design(self.X, self.fit_intercept)
        if not 0 < design.cols <= design.rows:
            raise ValueError(
                f"cannot estimate {design.cols} coefficients from {design.rows} samples"
            )
        aliased = [
            names[column - self.fit_intercept] for column in RegressionProblem(design).aliased
        ]
        if not aliased:
            return design.cols
        message = f"the design is rank deficient: earlier columns explain {str(aliased)[1:-1]}"
        for contrasts in self.hypotheses:
            if np.isnan(compute_unscaled_standard_errors(design, contrasts)).any():
                raise ValueError(f"{message}, so the tested effect is confounded with the others")
        warnings.warn(f"{message}, which get a coefficient of 0", RankWarning, stacklevel=3)
        return design.cols - len(aliased)

    def compute_basis(self) -> Floats:
        """Return orthonormal columns that span the design."""
        design = as_design(self.X, self.fit_intercept)
        columns = design.copy_rows(np.arange(design.rows)) @ RegressionProblem(design).basis
        return np.asarray(columns / np.sqrt(design.rows))
