"""The result table of one comparison, with the columns of limma's topTable."""

from typing import Any, NamedTuple

import numpy as np

from huberfit._utils.arrays import Floats
from huberfit._utils.fdr import benjamini_hochberg
from huberfit.genomics.expression.comparisons import Comparison
from huberfit.genomics.expression.moderation import VariancePrior, compute_log_odds
from huberfit.genomics.expression.pooling import compute_moderated_tests
from huberfit.many.batch import BatchFits


class TopTable(NamedTuple):
    name: str
    columns: dict[str, Any]  # "gene" first; rows in ascending order of p-value
    prior: VariancePrior
    sandwich_weight: float


def build_top_table(
    comparison: Comparison,
    index: int,
    fits: BatchFits,
    genes: list[str],
    means: Floats,
    lfc: float,
    threshold_multiple: float,
) -> TopTable:
    """`index` is the position of `comparison` among the hypotheses of `fits`."""
    name, contrast_count = "; ".join(comparison.names), len(comparison.names)
    is_tested = fits.usable & ~np.isnan(fits.statistics["effect_norm"][:, index])
    if not is_tested.any():
        raise ValueError(f"cannot test {name}: missing values leave it undetermined in every gene")
    statistics = fits.statistics[is_tested, index]
    contrast_columns = slice(index, index + contrast_count)  # a joint test is the only hypothesis
    tests, prior, sandwich_weight = compute_moderated_tests(
        statistics,
        fits.clipping_shifts[is_tested, contrast_columns],
        fits.residual_df[is_tested],
        lfc,
        threshold_multiple,
    )

    def expand_to_all_genes(values: Floats) -> Floats:
        expanded = np.full(len(genes), np.nan)
        expanded[is_tested] = values
        return expanded

    is_single, log_p = contrast_count == 1, expand_to_all_genes(tests.log_p)
    estimates = fits.estimates.T[contrast_columns]
    columns: dict[str, Any] = {"gene": np.array(genes, dtype=object)}
    columns |= zip(["logFC"] if is_single else comparison.names, estimates, strict=True)
    columns |= {"AveExpr": means, "t" if is_single else "F": expand_to_all_genes(tests.statistic)}
    columns |= {"P.Value": np.exp(log_p), "adj.P.Val": benjamini_hochberg(np.exp(log_p))}
    if is_single and lfc == 0:
        log_odds = compute_log_odds(tests.statistic, tests.df, statistics["unscaled_se"], prior)
        columns["B"] = expand_to_all_genes(log_odds)
    if is_single:
        columns["SE"] = expand_to_all_genes(tests.standard_error)
    columns["neg_log10_p"] = np.abs(log_p) / np.log(10)
    columns |= fits.copy_fields("n_used", "tau", "clipped")
    columns["status"] = np.where(fits.usable & ~is_tested, "untestable", fits.status)
    order = np.argsort(log_p, kind="stable")
    columns = {column: values[order] for column, values in columns.items()}
    return TopTable(name, columns, prior, sandwich_weight)
