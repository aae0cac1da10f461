"""Conditionally independent signals, by forward selection and a backward pass.

A conditional test refits the null model with the selected variants as covariates. Its gene-level
p-value comes from the permutation pass's null model for that gene, as in QTLtools.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from huberfit.genomics.cis.beta import BETA_COLUMNS, BetaFit, compute_beta_pvalues
from huberfit.genomics.cis.evidence import Evidence, Row, combine_members
from huberfit.genomics.cis.genes import get_gene_key, get_gene_pvalues
from huberfit.genomics.cis.phenotype_test import create_tests
from huberfit.genomics.cis.scan import CisChunk, list_summaries
from huberfit.genomics.cis.weighted import TAIL_COLUMNS, TailModel, format_weighted_pvalue
from huberfit.genomics.regions.cis_windows import CisStudy, CisWindowGroup
from huberfit.genomics.regions.phenotype_groups import get_group_labels, list_group_members
from huberfit.genomics.regions.window_reader import WindowReader
from huberfit.genomics.samples.phenotype_bed import Phenotypes

_MAX_SIGNALS = 50
_PVALUE_COLUMNS = {"weighted": "pval_weighted", "min-p": "pval_beta"}

type ConditionalTest = Callable[[frozenset[int]], Row]  # of a set of variant indices


def select_significant_genes(
    genes: pd.DataFrame, statistic: str, fdr: float
) -> tuple[dict[str, Row], float]:
    """Return the significant genes' rows by ID, and the level that a further signal must reach.

    That is the p-value at which genes are called, but at most `fdr`/2: where most genes have a
    signal, the false discovery rate tolerates p-values far above `fdr`.
    """
    required = [*BETA_COLUMNS, "qval", *TAIL_COLUMNS * (statistic == "weighted")]
    if absent := [name for name in required if name not in genes]:
        raise ValueError(
            f"`cis_output` lacks the column {absent[0]!r}; give the gene table of a permutation "
            "pass with the same `statistic` (for tensorQTL's table, --statistic min-p)"
        )
    significant = genes[genes["qval"] <= fdr]
    critical_value = fdr * len(significant) / max(genes["qval"].count(), 1)
    level = min(get_gene_pvalues(significant).max(initial=critical_value), fdr / 2)
    rows = significant.to_dict("records")
    return dict(zip(significant[get_gene_key(genes)].astype(str), rows, strict=True)), float(level)


@dataclass(frozen=True)
class IndependentScan:
    study: CisStudy
    statistic: str
    genes: Mapping[str, Row]  # from the permutation pass, by phenotype or group ID
    level: float

    def __call__(self, window_group: CisWindowGroup) -> CisChunk:
        reader, signals = WindowReader(self.study, window_group), list[Row]()
        for rows in list_group_members(window_group.phenotypes):
            members = window_group.phenotypes.take(rows)
            gene = self.genes[str(get_group_labels(members)[0])]
            test = cache(partial(self._test_conditionally, reader, members, gene))
            selected = self._eliminate_backward(test, self._select_forward(test))
            if len(selected) == 1 and selected[0] is test(frozenset()):
                # The unconditional test is the permutation pass's own.
                names = ["pval_perm", "pval_weighted", "neg_log10_pval_weighted"]
                selected[0] |= {name: gene[name] for name in names if name in gene}
            signals += [row | {"rank": rank} for rank, row in enumerate(selected, 1)]
        return CisChunk(window_group.chromosome, signals, None)

    def _is_significant(self, row: Row) -> bool:
        return bool(row.get(_PVALUE_COLUMNS[self.statistic], 1) <= self.level)

    def _select_forward(self, test: ConditionalTest) -> list[int]:
        """Add lead variants while they are significant. The first is, since the gene is."""
        selected, row = list[int](), test(frozenset())
        while row["status"] == "ok" and (not selected or self._is_significant(row)):
            selected.append(row["variant_index"])
            if len(selected) == _MAX_SIGNALS:
                break
            row = test(frozenset(selected))
        return selected

    def _eliminate_backward(self, test: ConditionalTest, selected: list[int]) -> list[Row]:
        """Rescan the window for each signal, given the others as updated so far."""
        signals, current = list[Row](), set(selected)
        for variant in selected:
            current.discard(variant)
            row = test(frozenset(current))
            if not current or self._is_significant(row):
                signals.append(row)
                current.add(row["variant_index"])
        return signals

    def _test_conditionally(
        self, reader: WindowReader, members: Phenotypes, gene: Row, variant_indices: frozenset[int]
    ) -> Row:
        conditions = self.study.read_dosages(sorted(variant_indices))
        groups = list(self.study.fit_sample_groups(members, conditions))
        evidence = [Evidence.create_empty(0) for _ in range(len(members))]
        for group in groups:
            tests = create_tests(members, group, self.statistic, evidence)
            for variants in reader.iter_blocks(group.samples) if tests else ():
                windows = self.study.locate_windows(variants, members)
                for row, test in tests.items():
                    test.add_variants(variants.slice(windows[row]).remove_axes(group.added_axes))
        pooled, summary = combine_members(members, evidence, list_summaries(groups))
        return summary | self._compute_pvalues(pooled, gene) if pooled.variant_count else summary

    def _compute_pvalues(self, evidence: Evidence, gene: Row) -> Row:
        if np.isnan(gene["true_df"]):  # a discrete null distribution has no model
            return {}
        columns = compute_beta_pvalues(
            evidence.maxima[0], BetaFit(*(gene[name] for name in BETA_COLUMNS))
        )
        if self.statistic == "weighted":
            tail = TailModel(*(gene[name] for name in TAIL_COLUMNS))
            observed = evidence.compute_weighted_statistics()[0]
            log_p = tail.compute_log_pvalue(observed, evidence.lead["df"])
            columns |= format_weighted_pvalue(float(log_p))
        return columns
