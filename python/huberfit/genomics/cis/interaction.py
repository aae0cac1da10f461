"""Tests of the product of genotype g and a variable i, in y ~ covariates + i + g + g·i.

The model is fitted by least squares to a pseudo-response: a robust fit of y without the
interaction, plus its clipped residuals. Standard errors are HC3, and gene-level p-values come from
random sign changes of the residuals, so neither assumes equal variances.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import special

from huberfit._calibration.threshold_spec import TauRule, ThresholdSpec
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import MadRule, compute_nonzero_mad
from huberfit._utils.arrays import Floats, as_design
from huberfit.genomics.association.covariates import compute_covariate_basis
from huberfit.genomics.cis.evidence import Evidence, Row, find_lead
from huberfit.genomics.cis.pairs import build_pair_table
from huberfit.genomics.cis.scan import CisChunk, concatenate_pairs, summarise_genes
from huberfit.genomics.cis.weighted import compute_prior_weights, compute_weighted_pvalues
from huberfit.genomics.regions.cis_windows import CisStudy, CisWindowGroup
from huberfit.genomics.regions.variants import MIN_RESIDUAL_VARIANCE, Variants
from huberfit.genomics.regions.window_reader import WindowReader
from huberfit.genomics.samples.cohort import group_by_samples
from huberfit.genomics.samples.phenotype_bed import Phenotypes

_VALUES_PER_TILE = 1 << 18
_AUTO_RULE = MadRule(2.0)
# A main effect that stayed in the residuals would be clipped unequally, and mimic an interaction.
_MAIN_EFFECT_CHI_SQUARE, _MAX_MAIN_EFFECTS = 16, 4
_TERMS = ["g", "i", "gi"]


class _PseudoResponse:
    """One phenotype's robust fit on `basis` and on the variants with strong main effects."""

    def __init__(self, y: Floats, basis: Floats, variable: Floats, tau: ThresholdSpec) -> None:
        deviations = y - np.median(y)
        self.scale = compute_nonzero_mad(deviations, None) or 1.0
        limit = np.inf if tau == np.inf else 1e8 * self.scale
        self._y, self._variable = np.clip(deviations, -limit, limit) / self.scale, variable
        self._tau = tau if isinstance(tau, TauRule) else tau / self.scale
        self._design = basis
        self.inflation = np.ones(len(_TERMS))  # of each coefficient's variance, by relatedness
        self.is_valid = self._fit()

    def add_main_effect(self, dosages: Floats) -> None:
        self._design = np.column_stack([self._design, dosages])
        self.is_valid = self._fit()

    def _fit(self) -> bool:
        """Set `values`, their part `influences` and relative `variances`; False at zero scale."""
        adaptive_rule = _AUTO_RULE if self._tau is TauRule.AUTO else MadRule()
        rule = adaptive_rule if isinstance(self._tau, TauRule) else self._tau
        spread = np.ones(len(self._y))
        residuals, tau = self._solve(spread, rule)
        if not tau or not np.abs(residuals).max() > 1e-9:
            return False
        magnitudes = np.minimum(np.abs(residuals), 2 * tau)
        line = np.polynomial.Polynomial.fit(self._variable, magnitudes, 1)
        self.variances = np.maximum(line(self._variable) / magnitudes.mean(), 0.25) ** 2
        if self._tau is TauRule.AUTO:
            # A threshold proportional to the residuals' spread clips alike at each value of i.
            residuals, tau = self._solve(spread := np.sqrt(self.variances), rule)
            if not tau:
                return False
        clipped = np.clip(residuals, -tau, tau)
        self.influences = spread * clipped / np.mean(np.abs(residuals) <= tau)
        self.values = self._y - spread * residuals + self.influences
        return True

    def _solve(self, spread: Floats, rule: MadRule | float) -> tuple[Floats, float]:
        problem = RegressionProblem(as_design(self._design / spread[:, None], fit_intercept=False))
        fit = problem.solve(self._y / spread, HUBER, rule)
        return fit.residuals, fit.tau


class _InteractionDesign:
    """The least-squares fits of a tile of variants. Arrays are variants × samples."""

    def __init__(
        self, variants: Variants, basis: Floats, variable: Floats, variable_weights: Floats
    ) -> None:
        """`variable_weights` give the coefficient of i in the fit without g and g·i."""
        # Centring i prevents cancellation; b_g is moved back to i = 0 below.
        dosages, centre = variants.dosages, variable.mean()
        products = dosages * (variable - centre)
        main_norms = np.sqrt(variants.adjusted)[:, None]
        main = (dosages - dosages @ basis @ basis.T) / main_norms
        interaction = products - products @ basis @ basis.T
        overlaps = np.vecdot(main, interaction)[:, None]
        interaction -= overlaps * main
        squares = np.vecdot(interaction, interaction)[:, None]
        self.is_testable = squares[:, 0] > MIN_RESIDUAL_VARIANCE * np.vecdot(products, products)
        norms = np.sqrt(np.where(self.is_testable[:, None], squares, 1))
        self._basis, self._main, self._interaction = basis, main, interaction / norms

        # Each coefficient is the product of the response with a row of weights.
        gi_weights = self._interaction / norms
        g_weights = (main - overlaps * gi_weights) / main_norms
        i_weights = variable_weights - (dosages @ variable_weights)[:, None] * g_weights
        i_weights -= (products @ variable_weights)[:, None] * gi_weights
        self._weights = np.array([g_weights - centre * gi_weights, i_weights, gi_weights])
        null_complement = np.maximum(1 - np.vecdot(basis, basis) - main**2, 1e-8)
        complement = np.maximum(null_complement - self._interaction**2, 1e-8)
        self._score_weights = self._interaction / np.sqrt(null_complement)
        squared_weights = np.square(self._weights)
        self._variance_weights = squared_weights / complement**2
        # Satterthwaite's degrees of freedom for a weighted sum of squared residuals.
        self.df = len(basis) - basis.shape[1] - 2
        totals = np.maximum(np.vecdot(squared_weights, squared_weights), 1e-300)
        self._variance_df = np.clip(squared_weights.sum(axis=2) ** 2 / totals, 1, self.df)

    def fit_response(
        self, response: _PseudoResponse, rows: NDArray[np.intp] | slice
    ) -> tuple[dict[str, Floats], Floats, NDArray[np.float32]]:
        """Return the columns of the pairs, the score statistics z, and the terms whose sum with
        random signs has the null distribution of z."""
        y = response.values - self._basis @ (response.values @ self._basis)
        main, interaction = self._main[rows], self._interaction[rows]
        scores = interaction @ y
        residuals = y - (main @ y)[:, None] * main - scores[:, None] * interaction
        # The errors under the null hypothesis: the residuals plus their expectation given the
        # score. Unweighted null residuals would understate those that carry most of the score.
        terms = interaction * response.variances
        terms *= (scores / np.maximum(np.vecdot(terms, interaction), 1e-300))[:, None]
        terms += residuals
        terms *= self._score_weights[rows]
        norms = np.sqrt(np.maximum(np.vecdot(terms, terms), 1e-300))
        np.square(residuals, out=residuals)
        columns = {}
        for k, term in enumerate(_TERMS):
            slopes = self._weights[k, rows] @ response.values
            variances = response.inflation[k] * np.vecdot(
                self._variance_weights[k, rows], residuals
            )
            errors = np.sqrt(np.maximum(variances, 1e-300))
            pvalues = 2 * special.stdtr(self._variance_df[k, rows], -np.abs(slopes / errors))
            columns[f"pval_{term}"] = pvalues
            columns[f"b_{term}"] = response.scale * slopes
            columns[f"b_{term}_se"] = response.scale * errors
        scores /= norms * np.sqrt(response.inflation[-1])
        return columns, scores, (terms / norms[:, None]).astype(np.float32)


@dataclass(frozen=True)
class InteractionScan:
    """The interaction variable is the study's last covariate."""

    study: CisStudy
    statistic: str
    permutations: int  # the number of sign changes
    seed: int
    keep_pairs: bool
    half_maf_threshold: float  # in the samples with the lower and with the upper half of i

    def __call__(self, window_group: CisWindowGroup) -> CisChunk:
        phenotypes, reader = window_group.phenotypes, WindowReader(self.study, window_group)
        evidence = [Evidence.create_empty(self.permutations) for _ in range(len(phenotypes))]
        summaries, pairs = dict[int, Row](), defaultdict[int, list[pa.Table | None]](list)
        # A sample has the same signs for every phenotype, which keeps a group's correlations.
        shape = self.permutations, len(self.study.samples)
        signs = 2 * np.random.default_rng(self.seed).integers(2, size=shape, dtype=np.int8) - 1
        for samples, members in group_by_samples(phenotypes.values.T):
            statuses, responses = self._fit_responses(reader, phenotypes, members, samples)
            summaries |= {row: {"n_used": len(samples), "status": s} for row, s in statuses.items()}
            group_signs = signs[:, samples].astype(np.float32)
            for variants, design in self._iter_designs(reader, samples) if responses else ():
                windows = self.study.locate_windows(variants, phenotypes)
                for row, response in responses.items():
                    phenotype = phenotypes.take(np.array([row]))
                    inputs = phenotype, response, variants, design, windows[row], group_signs
                    pairs[row].append(self._test_tile(*inputs, evidence[row]))
        rows = [summaries[row] for row in range(len(phenotypes))]
        genes = summarise_genes(phenotypes, evidence, rows, self._compute_pvalues)
        return CisChunk(window_group.chromosome, genes, concatenate_pairs(pairs))

    def _fit_responses(
        self,
        reader: WindowReader,
        phenotypes: Phenotypes,
        members: NDArray[np.intp],
        samples: NDArray[np.intp],
    ) -> tuple[dict[int, str], dict[int, _PseudoResponse]]:
        """Return each member's status, and the responses that can be tested, by row."""
        covariates, rows = self.study.covariates[samples], members.tolist()
        if len(samples) <= covariates.shape[1] + 3 + _MAX_MAIN_EFFECTS:
            return dict.fromkeys(rows, "too_few_samples"), {}
        basis = self.study.get_basis(samples)
        if compute_covariate_basis(covariates[:, :-1]).shape[1] == basis.shape[1]:
            return dict.fromkeys(rows, "too_few_samples"), {}  # i is constant in these samples
        responses = {
            row: _PseudoResponse(
                phenotypes.values[row, samples], basis, covariates[:, -1], self.study.tau
            )
            for row in rows
        }
        pending = [row for row in rows if responses[row].is_valid and self.study.tau != np.inf]
        for _ in range(_MAX_MAIN_EFFECTS):
            strongest = dict[int, tuple[float, Floats]]()
            for variants in reader.iter_blocks(samples) if pending else ():
                windows = self.study.locate_windows(variants, phenotypes)
                for row in pending:
                    window, scores = variants.slice(windows[row]), responses[row].influences
                    scores = scores - basis @ (scores @ basis)
                    variance = scores @ scores / (len(basis) - basis.shape[1])
                    chi_squares = np.square(window.dosages @ scores) / window.adjusted / variance
                    if (
                        chi_squares.max(initial=0)
                        > strongest.get(row, [_MAIN_EFFECT_CHI_SQUARE])[0]
                    ):
                        lead = find_lead(chi_squares)
                        strongest[row] = chi_squares[lead], window.dosages[lead].copy()
            for row, (_, dosages) in strongest.items():
                responses[row].add_main_effect(dosages)
            pending = [row for row in strongest if responses[row].is_valid]
        statuses = {row: "ok" if each.is_valid else "collapsed" for row, each in responses.items()}
        responses = {row: each for row, each in responses.items() if each.is_valid}
        if kinship := self.study.kinship:
            variable = covariates[:, -1] - covariates[:, -1].mean()
            for each in responses.values():
                vectors = each.influences * np.array(
                    [np.ones(len(samples)), variable / variable.std()]
                )
                each.inflation[[0, 2]] = kinship.compute_inflation(phenotypes, samples, vectors)
        return statuses, responses

    def _iter_designs(
        self, reader: WindowReader, samples: NDArray[np.intp]
    ) -> Iterator[tuple[Variants, _InteractionDesign]]:
        covariates, basis = self.study.covariates[samples], self.study.get_basis(samples)
        others, variable = compute_covariate_basis(covariates[:, :-1]), covariates[:, -1]
        adjusted = variable - others @ (variable @ others)
        is_lower = np.argsort(np.argsort(variable, kind="stable")) < len(samples) // 2
        halves = np.array([is_lower / is_lower.sum(), ~is_lower / (~is_lower).sum()]).T
        step = max(_VALUES_PER_TILE // len(samples), 16)
        for block in reader.iter_blocks(samples):
            frequencies = block.dosages @ halves / 2
            minor_frequencies = np.minimum(frequencies, 1 - frequencies).min(axis=1)
            rows = np.flatnonzero(minor_frequencies >= self.half_maf_threshold - 1e-12)
            for start in range(0, len(rows), step):
                variants = block.take(rows[start : start + step])
                weights = adjusted / (adjusted @ adjusted)
                yield variants, _InteractionDesign(variants, basis, variable, weights)

    def _test_tile(
        self,
        phenotype: Phenotypes,
        response: _PseudoResponse,
        variants: Variants,
        design: _InteractionDesign,
        window: slice,
        signs: NDArray[np.float32],
        evidence: Evidence,
    ) -> pa.Table | None:
        rows = window.start + np.flatnonzero(design.is_testable[window])
        if not len(rows):
            return None
        is_contiguous = len(rows) == window.stop - window.start
        columns, scores, terms = design.fit_response(response, window if is_contiguous else rows)
        priors = compute_prior_weights(
            variants.positions[rows], phenotype.starts[0], phenotype.ends[0]
        )
        evidence.add_observed(np.minimum(scores**2 / design.df, 1), priors, design.df)
        if self.permutations:
            squares = np.square(signs @ terms.T)
            maxima = np.minimum(squares.max(axis=1) / design.df, 1)
            squares *= 0.5
            np.exp(np.minimum(squares, 70, out=squares), out=squares)
            evidence.add_permuted(maxima, squares @ priors.astype(np.float32))
        pairs = build_pair_table(phenotype, variants.table.take(rows), columns, {})
        significance = -np.log(np.maximum(columns["pval_gi"], 1e-320))
        if evidence.is_better_lead(significance[lead := find_lead(significance)]):
            evidence.lead_score = float(significance[lead])
            evidence.lead = pairs[lead : lead + 1].to_pylist()[0] | {"df": design.df}
        return pairs if self.keep_pairs else None

    def _compute_pvalues(self, evidence: Evidence) -> Row:
        """Add tensorQTL's eigenMT columns, with the number of tests that the resampling implies."""
        if not (columns := evidence.compute_pvalues(self.statistic)):
            return {}
        # The beta approximation is liberal for sign changes, so the largest z²/2 gets a tail model.
        maxima, df, nominal = evidence.maxima, evidence.lead["df"], evidence.lead["pval_gi"]
        statistics = df * (maxima - np.median(maxima)) / 2
        is_continuous = columns.pop("pval_beta", None) is not None
        result = compute_weighted_pvalues(
            statistics[0], statistics[1:], maxima[1:], df, is_continuous
        )
        ratio = result["pval_weighted"] / max(nominal, 1e-300)
        test_count = float(np.clip(ratio, 1, evidence.variant_count))
        return columns | {"tests_emt": test_count, "pval_emt": min(test_count * nominal, 1)}
