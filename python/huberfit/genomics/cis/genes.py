"""The tables with a row per gene or signal: their columns, and the q-values across genes."""

from typing import Any

import numpy as np
import pandas as pd

from huberfit._utils.arrays import Floats
from huberfit._utils.fdr import benjamini_hochberg, compute_storey_qvalues
from huberfit.genomics.cis.beta import BETA_COLUMNS, compute_nominal_threshold
from huberfit.genomics.cis.weighted import TAIL_COLUMNS

# The tables' names are the middle parts of tensorQTL's file names.
GENES, SIGNALS, INTERACTIONS = "cis_qtl", "cis_independent_qtl", "cis_qtl_top_assoc"

# With fewer tests, the estimate of the fraction of null genes rests on a handful of p-values.
_MIN_STOREY_TESTS = 100

_DISTANCES = ["start_distance", "end_distance"]
_MAIN_EFFECT = [
    *["phenotype_id", "num_var", *BETA_COLUMNS, "pval_true_df", "variant_id", *_DISTANCES],
    *["ma_samples", "ma_count", "af", "pval_nominal", "slope", "slope_se"],
    *["pval_perm", "pval_beta", "group_id", "group_size"],
]
_FIT = ["slope_se_wald", "neg_log10_pval_nominal", "neg_log10_pval_beta", "refitted"]
_SITE = ["chrom", "pos", "ref", "alt", "effect_allele", "n_used"]
_WEIGHTED = ["pval_weighted", "neg_log10_pval_weighted"]
_STATUS = ["tau", "clipped", "status", "df"]
# Each list has tensorQTL's columns first.
_COLUMNS = {
    GENES: [
        *[*_MAIN_EFFECT, "qval", "pval_nominal_threshold"],
        *[*_FIT, *_SITE, *_STATUS, *_WEIGHTED, *TAIL_COLUMNS],
    ],
    SIGNALS: [*_MAIN_EFFECT, "rank", *_FIT, *_SITE, *_STATUS, *_WEIGHTED],
    INTERACTIONS: [
        *["phenotype_id", "variant_id", *_DISTANCES, "af", "ma_samples", "ma_count"],
        *["pval_g", "b_g", "b_g_se", "pval_i", "b_i", "b_i_se", "pval_gi", "b_gi", "b_gi_se"],
        *["tests_emt", "pval_emt", "pval_adj_bh", "group_id", "group_size"],
        *["num_var", "pval_perm", "qval", *_SITE, "status", *_WEIGHTED],
    ],
}


def build_gene_table(
    name: str, rows: list[dict[str, Any]], statistic: str, has_groups: bool
) -> pd.DataFrame:
    """Return the table `name`, without its q-values."""
    omitted = [*_WEIGHTED, *TAIL_COLUMNS] * (statistic != "weighted")
    omitted += ["group_id", "group_size"] * (not has_groups)
    return pd.DataFrame(rows, columns=[c for c in _COLUMNS[name] if c not in omitted])


def get_gene_key(genes: pd.DataFrame) -> str:
    """Return the column that identifies the unit of testing."""
    return "group_id" if "group_id" in genes else "phenotype_id"


def get_gene_pvalues(genes: pd.DataFrame) -> Floats:
    """Return the p-values behind `qval`."""
    if "pval_weighted" in genes:
        return np.asarray(genes["pval_weighted"], float)
    return _get_min_p_pvalues(genes)


def add_qvalues(name: str, genes: pd.DataFrame, fdr: float, qvalue_lambda: float) -> None:
    """Fill the columns of the table `name` that depend on all genes."""
    if name == SIGNALS:
        return
    genes["qval"] = _compute_qvalues(get_gene_pvalues(genes), qvalue_lambda)
    if name == INTERACTIONS:
        genes["pval_adj_bh"] = benjamini_hochberg(genes["pval_emt"].to_numpy(float))
        return
    pvalues = _get_min_p_pvalues(genes)
    qvalues, level = _compute_qvalues(pvalues, qvalue_lambda), np.nan
    if (qvalues <= fdr).any():
        # The midpoint of the largest significant and the smallest non-significant p-value.
        level, non_significant = pvalues[qvalues <= fdr].max(), pvalues[qvalues > fdr]
        level = (level + non_significant.min()) / 2 if len(non_significant) else level
    fits, df = genes[BETA_COLUMNS].to_numpy(float), genes["df"].to_numpy(float)
    genes["pval_nominal_threshold"] = compute_nominal_threshold(level, fits, df)


def _get_min_p_pvalues(genes: pd.DataFrame) -> Floats:
    if "pval_emt" in genes:
        return np.asarray(genes["pval_emt"], float)
    return np.asarray(genes["pval_beta"].astype(float).fillna(genes["pval_perm"]), float)


def _compute_qvalues(pvalues: Floats, qvalue_lambda: float) -> Floats:
    has_enough_tests = np.count_nonzero(~np.isnan(pvalues)) >= _MIN_STOREY_TESTS
    return compute_storey_qvalues(pvalues, qvalue_lambda if has_enough_tests else 0)
