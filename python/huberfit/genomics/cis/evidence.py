"""Gene-level statistics, accumulated over genotype blocks and over a group's phenotypes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from huberfit._utils.arrays import Floats
from huberfit.genomics.cis.beta import compute_gene_level_pvalues
from huberfit.genomics.cis.weighted import compute_weighted_pvalues
from huberfit.genomics.samples.phenotype_bed import Phenotypes

# Variants in perfect linkage differ only by rounding; the first of them is the lead variant.
_TIE_TOLERANCE = 1e-9

type Row = dict[str, Any]


@dataclass
class Evidence:
    """The arrays have the observed value and then one for each permutation."""

    maxima: Floats  # of r²
    log_sums: Floats  # log Σ prior·exp(χ²/2)
    total_prior: float = 0.0
    variant_count: int = 0
    lead_score: float = -np.inf
    lead: Row = field(default_factory=dict)

    @classmethod
    def create_empty(cls, permutations: int) -> Evidence:
        return cls(np.zeros(permutations + 1), np.full(permutations + 1, -np.inf))

    def add_observed(self, r2: Floats, priors: Floats, df: int) -> Floats:
        """Add variants, and return their log terms. A prior of 0 marks an untestable one."""
        with np.errstate(divide="ignore"):
            terms = np.log(priors) + df * r2 / 2
        log_sum = terms.max() + np.log(np.exp(terms - terms.max()).sum())
        self.maxima[0] = r2.max(initial=self.maxima[0])
        self.log_sums[0] = np.logaddexp(self.log_sums[0], log_sum)
        self.total_prior += float(priors.sum())
        self.variant_count += int(np.count_nonzero(priors))
        return np.asarray(terms)

    def add_permuted(self, maxima: Floats, sums: Floats) -> None:
        np.maximum(self.maxima[1:], maxima, out=self.maxima[1:])
        with np.errstate(divide="ignore"):
            np.logaddexp(self.log_sums[1:], np.log(sums), out=self.log_sums[1:])

    def is_better_lead(self, score: float) -> bool:
        return score - _TIE_TOLERANCE * abs(score) > self.lead_score

    def compute_weighted_statistics(self) -> Floats:
        return np.asarray(self.log_sums - np.log(self.total_prior))

    def compute_pvalues(self, statistic: str) -> Row:
        """Return the gene-level p-values and their null models; none without permutations."""
        if len(self.maxima) == 1:
            return {}
        df, maxima = self.lead["df"], self.maxima[1:]
        columns = compute_gene_level_pvalues(self.maxima[0], maxima, df)
        if statistic == "weighted":
            sums = self.compute_weighted_statistics()
            is_continuous = "pval_beta" in columns
            columns |= compute_weighted_pvalues(sums[0], sums[1:], maxima, df, is_continuous)
        return columns


def find_lead(scores: Floats) -> int:
    """Return the index of the first score that is the largest, apart from rounding."""
    best = np.nanmax(scores)
    return int(np.argmax(scores >= best - _TIE_TOLERANCE * abs(best)))


def combine_members(
    members: Phenotypes, evidence: Sequence[Evidence], summaries: Sequence[Row]
) -> tuple[Evidence, Row]:
    """Pool a group's evidence, and return it with the row of the group's lead pair.

    `summaries` have each member's status and sample count.
    """
    best = 0
    for index, member in enumerate(evidence):
        if member.variant_count and evidence[best].is_better_lead(member.lead_score):
            best = index
    lead = evidence[best]
    row = summaries[best] | lead.lead | {"phenotype_id": str(members.ids[best])}
    row["num_var"] = lead.variant_count
    if not lead.variant_count and row["status"] == "ok":
        row["status"] = "no_variants"
    if members.groups is not None:
        row |= {"group_id": str(members.groups[0]), "group_size": len(members)}
    pooled = Evidence(
        np.max([member.maxima for member in evidence], axis=0),
        np.logaddexp.reduce([member.log_sums for member in evidence]),
        sum(member.total_prior for member in evidence),
        sum(member.variant_count for member in evidence),
        lead.lead_score,
        lead.lead,
    )
    return pooled, row
