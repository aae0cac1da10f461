"""The score tests of one phenotype against the variants of its window."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.genomics.association.null_model import (
    PseudoResponseFit,
    ScanOptions,
    make_scanner,
)
from huberfit.genomics.cis.evidence import Evidence, find_lead
from huberfit.genomics.cis.pairs import build_pair_table, get_main_effect_columns
from huberfit.genomics.cis.weighted import compute_prior_weights
from huberfit.genomics.regions.cis_windows import SampleGroup
from huberfit.genomics.regions.variants import Variants
from huberfit.genomics.samples.phenotype_bed import Phenotypes

_MIN_EXACT_CHI_SQUARE = 8  # with less, or under half the largest, the mean variance is used


class PhenotypeTest:
    """Tests `phenotype`, which is member `index` of `group`, against successive blocks."""

    def __init__(
        self,
        phenotype: Phenotypes,
        group: SampleGroup,
        index: int,
        statistic: str,
        evidence: Evidence,
    ) -> None:
        assert group.models is not None
        self.phenotype, self.evidence, self._statistic = phenotype, evidence, statistic
        self._basis, fit = group.models.basis, group.models.fits[index]
        assert not isinstance(fit, str)
        self._fit, self._information = fit, group.information
        self._null = fit.make_null(self._basis)
        self._df = len(self._basis) - self._basis.shape[1] - 1
        scores = fit.compute_scores()
        scores = scores / np.abs(scores).max()  # prevents overflow in the norm
        scores -= self._basis @ (scores @ self._basis)
        self.scores = scores / np.linalg.norm(scores)

    def compute_priors(self, variants: Variants) -> Floats:
        start, end = self.phenotype.starts[0], self.phenotype.ends[0]
        priors = compute_prior_weights(variants.positions, start, end)
        return np.asarray(priors * np.isfinite(variants.adjusted))

    def add_variants(self, variants: Variants, refit_below: float | None = None) -> pa.Table | None:
        """Update the evidence. Given `refit_below`, also return the table of all pairs."""
        if not (priors := self.compute_priors(variants)).any():
            return None
        r2, factors = self._compute_correlations(variants)
        scores = self.evidence.add_observed(r2, priors, self._df)
        records = None
        if refit_below is not None or self._statistic == "min-p":
            records = self._scan(variants, slice(None), factors, refit_below=0)
        if self._statistic == "min-p":
            assert records is not None
            scores = np.where(priors > 0, records["neg_log10_p"], -1)
        lead = find_lead(scores)
        lead_record = self._scan(variants, np.array([lead]), factors, refit_below=1)
        if self.evidence.is_better_lead(scores[lead]):
            table = variants.table[lead : lead + 1]
            [row] = self._build_table(table, lead_record).to_pylist()
            row |= {"df": self._df, "variant_index": table["index"][0].as_py()}
            self.evidence.lead_score, self.evidence.lead = float(scores[lead]), row
        if records is None or refit_below is None:
            return None
        records[lead] = lead_record[0]
        if refit_below > 0:
            is_hit = (records["p"] <= refit_below) & (records["refitted"] == 0)
            self._refit_variants(variants, np.flatnonzero(is_hit), factors, records)
        return self._build_table(variants.table, records)

    def _build_table(self, variants: pa.Table, records: NDArray[np.void]) -> pa.Table:
        return build_pair_table(self.phenotype, variants, *get_main_effect_columns(records))

    def _compute_correlations(self, variants: Variants) -> tuple[Floats, Floats | None]:
        """Return r², scaled to its variance under permutation, and any exact variance factors."""
        r2, fit = np.square(variants.dosages @ self.scores) / variants.adjusted, self._fit
        if not isinstance(fit, PseudoResponseFit):
            return r2, None
        r2, factors = r2 / fit.variance_ratios[-1], None
        if self._information is not None:
            rows = np.flatnonzero(r2 > max(_MIN_EXACT_CHI_SQUARE / self._df, r2.max() / 2))
            factors = np.ones(len(r2))
            factors[rows] = (
                self._information.compute_factors(fit, variants.dosages[rows]) if len(rows) else 1
            )
            r2 /= factors
        return np.minimum(r2, 1), factors

    def _scan(
        self,
        variants: Variants,
        rows: slice | NDArray[np.intp],
        factors: Floats | None,
        refit_below: float,
    ) -> NDArray[np.void]:
        samples, options = np.arange(len(self._basis)), ScanOptions(refit_below)
        scanner = make_scanner(self._basis, [self._null], samples, options)
        adjusted = np.nan_to_num(variants.adjusted[rows], posinf=0)
        return scanner.scan_dosages(
            variants.dosages[rows].T, None if factors is None else factors[None, rows], adjusted
        )

    def _refit_variants(
        self,
        variants: Variants,
        rows: NDArray[np.intp],
        factors: Floats | None,
        records: NDArray[np.void],
    ) -> None:
        """Replace `records[rows]` by full fits, once per distinct dosage vector (about half)."""
        first_row_by_dosages: dict[bytes, int] = {}
        representative_rows = [
            first_row_by_dosages.setdefault(variants.dosages[row].tobytes(), row) for row in rows
        ]
        if representative_rows:
            distinct_rows = np.array(list(first_row_by_dosages.values()))
            records[distinct_rows] = self._scan(variants, distinct_rows, factors, refit_below=1)
            records[rows] = records[representative_rows]


def create_tests(
    phenotypes: Phenotypes, group: SampleGroup, statistic: str, evidence: list[Evidence]
) -> dict[int, PhenotypeTest]:
    """Return the test of each member of `group` that has a null fit, by its row in `phenotypes`."""
    return {
        row: PhenotypeTest(phenotypes.take(np.array([row])), group, index, statistic, evidence[row])
        for index, row in enumerate(group.members.tolist())
        if group.status[index] == "ok"
    }
