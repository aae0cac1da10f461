"""The steps of a differential expression analysis, up to the columns of its tables."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._calibration.threshold_spec import BATCH_RULES, TauRule
from huberfit._formula.model_matrix import ModelMatrix
from huberfit._parallel.threads import get_thread_count
from huberfit._utils.arrays import Floats, MatrixLike, as_design
from huberfit._utils.validation import check_flag, check_number, format_name_list
from huberfit.genomics.expression.blocks import check_blocks, estimate_consensus_correlation
from huberfit.genomics.expression.comparisons import (
    Comparison,
    build_comparisons,
    build_term_contrasts,
)
from huberfit.genomics.expression.pooling import select_threshold_multiple
from huberfit.genomics.expression.sample_weights import estimate_sample_weights
from huberfit.genomics.expression.scale import convert_to_log_scale
from huberfit.genomics.expression.study import load_study
from huberfit.genomics.expression.top_table import TopTable, build_top_table
from huberfit.many.batch import Batch, BatchFits
from huberfit.many.inputs import Responses, check_design, check_responses

# The sample weights and the threshold multiple are estimated from a subset of the genes.
_PILOT_VALUE_COUNT = 3_000_000
_PILOT_GENE_COUNTS = (200, 3000)


@dataclass(frozen=True)
class Analysis:
    tables: list[TopTable]
    tested: list[str]
    sample_quality: dict[str, Any]  # the columns "sample", "weight" and "clipped"
    filtered_count: int  # genes left out for their low counts
    correlation: float | None  # within blocks
    threshold_multiple: float  # the test's τ/σ in a large sample

    def concatenate_tables(self) -> dict[str, Any]:
        """Return the columns of all tables; several are distinguished by a column "contrast"."""
        first = self.tables[0].columns
        if len(self.tables) == 1:
            return first
        columns = {n: np.concatenate([table.columns[n] for table in self.tables]) for n in first}
        names = np.array([table.name for table in self.tables], dtype=object)
        return {"gene": columns["gene"], "contrast": names.repeat(len(first["gene"]))} | columns

    def format_summary(self) -> str:
        samples, weights = self.sample_quality["sample"], self.sample_quality["weight"]
        filtered = f" ({self.filtered_count} more have too few reads)" * bool(self.filtered_count)
        lines = [
            f"{table.name}, in {len(samples)} samples: "
            f"{np.count_nonzero(table.columns['adj.P.Val'] <= 0.05)} of "
            f"{len(table.columns['gene'])} genes{filtered} differ at a false discovery rate of 5%"
            for table in self.tables
        ]
        if self.correlation is not None:
            lines.append(f"the correlation within blocks is {self.correlation:.3f}")
        if noisy_samples := list(samples[weights < 0.5]):
            lines.append(
                f"noisy samples, with weights below 0.5: {format_name_list(noisy_samples)}"
            )
        return "\n".join(lines)


def analyse_expression(
    expression: Any,
    samples: Any,
    *,
    formula: str,
    test: Sequence[str],
    compare: Sequence[str] | None,
    contrast: Sequence[str],
    lfc: float,
    block: str | None,
    sample_weights: bool | None,
    reference: Mapping[str, str],
    keep: Mapping[str, Sequence[str]],
    counts: bool,
    as_is: bool,
    pseudobulk: Sequence[str],
    layer: str | None,
    tau: str | float,
    n_jobs: int | None,
    client: Any,
    resume: Path | None = None,
) -> Analysis:
    """Run `differential_expression` without pandas."""
    lfc = check_number("lfc", lfc, ends="[)")
    study = load_study(expression, samples, formula, keep, reference, pseudobulk, layer, block)
    comparisons = build_comparisons(study.model, test, compare, contrast)
    if lfc > 0 and len(comparisons[0].names) > 1:
        raise ValueError("lfc applies to one coefficient or contrast, not to a joint test")
    batch = _build_batch(study.model, test, comparisons)
    if batch.check_rank(study.model.names) == len(study.samples):
        raise ValueError(f"the formula leaves no replicates among the {len(study.samples)} samples")
    basis = batch.compute_basis()
    if block is not None:
        check_blocks(block, study.blocks, basis)

    logs = convert_to_log_scale(study, basis, counts or bool(pseudobulk), as_is)
    _report_empty_samples(logs.values, study.samples)
    means = logs.compute_means()
    rules = (TauRule.AUTO, *BATCH_RULES)
    responses = check_responses(batch.X, logs.values, tau, logs.precisions, rules)
    responses = replace(responses, blocks=study.blocks)
    is_robust = not responses.is_least_squares.all()
    is_weighted = is_robust if sample_weights is None else sample_weights
    pilot_genes = _select_pilot_genes(means, len(study.samples))

    design, threads = as_design(batch.X, batch.fit_intercept), get_thread_count(n_jobs)
    weights = np.ones(len(study.samples))
    if check_flag("sample_weights", is_weighted):
        pilot = _add_correlation(batch, responses[pilot_genes], threads)
        weights = estimate_sample_weights(design, basis, pilot, threads)
    responses = _add_correlation(batch, responses.scale_precisions(weights), threads)
    multiple = batch.threshold_multiple if is_robust else np.inf
    if responses.tau is TauRule.AUTO:
        multiple = select_threshold_multiple(batch, responses[pilot_genes], threads)
    batch = replace(batch, threshold_multiple=multiple)

    fits = batch.fit_responses(responses, n_jobs, client, resume)
    _report_untested(fits)
    return Analysis(
        tables=[
            build_top_table(comparison, index, fits, logs.genes, means, lfc, multiple)
            for index, comparison in enumerate(comparisons)
        ],
        tested=[name for comparison in comparisons for name in comparison.names],
        sample_quality={
            "sample": np.array(study.samples, dtype=object),
            "weight": weights,
            "clipped": fits.clipped_counts / np.maximum(fits.observed_counts, 1),
        },
        filtered_count=len(study.genes) - len(logs.genes),
        correlation=None if block is None else responses.correlation,
        threshold_multiple=multiple,
    )


def _build_batch(model: ModelMatrix, tests: Sequence[str], comparisons: list[Comparison]) -> Batch:
    """τ depends on the tested terms, not on the comparisons, so that their estimates add up."""

    def pad_intercept(contrasts: Floats) -> Floats:
        return np.pad(contrasts, [(0, 0), (int(model.intercept), 0)])

    hypotheses = [pad_intercept(comparison.contrasts) for comparison in comparisons]
    term_contrasts = pad_intercept(build_term_contrasts(model, tests))
    design = check_design(model.values)
    if (
        len(term_contrasts) > 1
    ):  # with missing values, a difference of levels alone may be estimable
        term_contrasts = np.vstack([term_contrasts, *hypotheses])
    return Batch(design, model.intercept, np.vstack(hypotheses), hypotheses, term_contrasts)


def _select_pilot_genes(means: Floats, sample_count: int) -> NDArray[np.intp]:
    """Genes evenly spaced by the rank of their mean, so that their order has no effect."""
    max_count = np.clip(_PILOT_VALUE_COUNT // sample_count, *_PILOT_GENE_COUNTS)
    return np.argsort(means, kind="stable")[:: math.ceil(len(means) / max_count)]


def _add_correlation(batch: Batch, responses: Responses, threads: int) -> Responses:
    if not responses.blocks:
        return responses
    design = as_design(batch.X, batch.fit_intercept)
    return replace(
        responses, correlation=estimate_consensus_correlation(design, responses, threads)
    )


def _report_empty_samples(values: MatrixLike, samples: list[str]) -> None:
    if isinstance(values, np.ndarray):
        rows = np.flatnonzero(np.isnan(values[:, 0]))
        if empty := [samples[row] for row in rows if np.isnan(values[row]).all()]:
            warnings.warn(
                f"dropped {len(empty)} with no values: {format_name_list(empty)}", stacklevel=4
            )


def _report_untested(fits: BatchFits) -> None:
    statuses, counts = np.unique(fits.status[~fits.usable], return_counts=True)
    if not len(statuses):
        return
    causes = ", ".join(f"{count} {status}" for status, count in zip(statuses, counts, strict=True))
    message = f"{counts.sum()} of {len(fits.records)} genes cannot be tested ({causes})"
    if np.mean(fits.status == "collapsed") > 0.1:
        message += (
            "; the residual scale is zero when most values are equal, as in single cells, so sum "
            "each donor's counts with --pseudobulk"
        )
    if not fits.usable.any():
        raise ValueError(message)
    warnings.warn(message, stacklevel=4)
