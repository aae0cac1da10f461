"""Conversion of a study's values to the log scale, and rejection of values on another scale."""

from typing import NamedTuple

import numpy as np

from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.validation import format_name_list
from huberfit.genomics.expression.counts import (
    compute_library_sizes,
    compute_voom,
    find_expressed_genes,
)
from huberfit.genomics.expression.study import Study
from huberfit.many.inputs import to_dense

# Log expression stays far below this value, and every library has counts above it.
_MAX_LOG_EXPRESSION = 50
_HTSEQ_TOTALS = {
    "__no_feature",
    "__ambiguous",
    "__too_low_aQual",
    "__not_aligned",
    "__alignment_not_unique",
}
_STAR_TOTALS = {"N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"}


class LogExpression(NamedTuple):
    genes: list[str]
    values: MatrixLike  # samples × genes
    precisions: Floats | None

    def compute_means(self) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            means = np.asarray(self.values.mean(axis=0, dtype=np.float64))
            incomplete_genes = np.flatnonzero(np.isnan(means))
            values = to_dense(self.values[:, incomplete_genes])
            means[incomplete_genes] = np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)
        return means


def convert_to_log_scale(study: Study, basis: Floats, counts: bool, as_is: bool) -> LogExpression:
    """`basis` is an orthonormal basis of the design."""
    if counts and as_is:
        raise ValueError("--as-is cannot be combined with --counts or --pseudobulk")
    stored_values = study.values.data if hasattr(study.values, "tocsr") else study.values
    if not counts:
        if not as_is:
            _reject_counts(stored_values)
        return LogExpression(study.genes, study.values, None)

    _require_counts(stored_values)
    genes = np.flatnonzero([gene not in _HTSEQ_TOTALS | _STAR_TOTALS for gene in study.genes])
    values = _sum_cells(study)
    values = values if len(genes) == len(study.genes) else values[:, genes]
    _require_reads(values, study.samples)
    expressed = find_expressed_genes(values, basis)
    if expressed.sum() < 2:
        raise ValueError(
            "fewer than two genes have ten reads in enough samples; if these are single cells, "
            "sum each donor's with --pseudobulk"
        )
    expressed_counts = to_dense(values[:, np.flatnonzero(expressed)])
    _require_reads(expressed_counts, study.samples)
    names = [study.genes[gene] for gene in genes[expressed]]
    return LogExpression(
        names, *compute_voom(expressed_counts, compute_library_sizes(expressed_counts), basis)
    )


def _are_integers(values: Floats) -> bool:
    return all((part == np.floor(part)).all() for part in (values.flat[:1000], values))


def _reject_counts(values: Floats) -> None:
    values = values if np.isfinite(values).all() else values[np.isfinite(values)]
    if values.size == 0 or values.min() < 0 or values.max() == 0:
        return
    if _are_integers(values):
        raise ValueError(
            "the matrix holds integers that look like raw counts: give --counts (counts=True) "
            "to normalise them, or --as-is (as_is=True) to fit them as they are"
        )
    # A quantile, so that a few outliers in a matrix of logarithms do not cause a rejection.
    if np.count_nonzero(values > _MAX_LOG_EXPRESSION) > 0.05 * np.count_nonzero(values):
        low, high = np.quantile(values[values > 0], [0.1, 0.9])
        if high > 20 * low:
            raise ValueError(
                "the matrix does not look like logarithms: give --counts (counts=True) if it holds "
                "estimated counts, or take logarithms; --as-is (as_is=True) fits it as it is"
            )


def _require_counts(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise ValueError("counts cannot be missing or infinite; a gene with no reads counts 0")
    if values.size and (
        values.min() < 0 or (values.max() < _MAX_LOG_EXPRESSION and not _are_integers(values))
    ):
        raise ValueError(
            f"the values run from {values.min():.3g} to {values.max():.3g}, so they are not raw "
            "counts; omit --counts, or name the layer of an .h5ad file that has them (--layer)"
        )


def _require_reads(counts: MatrixLike, samples: list[str]) -> None:
    if empty := [samples[row] for row in np.flatnonzero(counts.sum(axis=1) == 0)]:
        raise ValueError(
            f"there are no reads in {format_name_list(empty)}; remove them from the sample table"
        )


def _sum_cells(study: Study) -> MatrixLike:
    if study.sample_of_cell is None:
        return study.values.astype(np.float64, copy=False)
    from scipy.sparse import csr_array

    cells = len(study.sample_of_cell)
    return to_dense(
        csr_array((np.ones(cells), (study.sample_of_cell, np.arange(cells)))) @ study.values
    )
