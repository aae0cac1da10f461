from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from bench.suites._linkage import simulate_linked_genotypes
from huberfit._core.permutation import compute_permuted_statistics
from huberfit._utils.fdr import compute_storey_qvalues
from huberfit.genomics.cis.beta import (
    compute_gene_level_pvalues,
    compute_nominal_threshold,
    fit_beta,
)
from huberfit.genomics.cis.weighted import fit_tail


def make_permutation_problem(dosages, covariates, rng):
    samples = dosages.shape[1]
    basis = np.linalg.qr(np.c_[np.ones(samples), rng.normal(size=(samples, covariates))])[0]
    projector = np.eye(samples) - basis @ basis.T
    scores = projector @ rng.normal(size=samples)
    return (
        np.linalg.norm(dosages @ projector, axis=1),
        basis,
        scores / np.linalg.norm(scores),
        projector,
    )


def test_permuted_maxima_match_exact_enumeration():
    rng = np.random.default_rng(0)
    dosages = rng.uniform(0, 2, (3, 5))
    norms, basis, scores, projector = make_permutation_problem(dosages, 1, rng)
    permuted = np.array(list(permutations(scores))) @ projector
    r2 = (permuted @ dosages.T / norms) ** 2 / (permuted**2).sum(axis=1, keepdims=True)
    exact = r2.max(axis=1)

    priors = np.array([[1, 0.5, 0.01]])
    problem = dosages, norms, basis, scores[None], [0], [3], priors
    [maxima], [sums] = compute_permuted_statistics(*problem, 12_000, 1)
    errors = np.abs(maxima[:, None] - exact)
    assert errors.min(axis=1).max() < 1e-5
    exact_sums = np.exp((5 - 2 - 1) * r2 / 2) @ priors[0]
    assert (
        np.where(errors < 1e-5, np.abs(sums[:, None] / exact_sums - 1), 1).min(axis=1).max() < 2e-3
    )
    assert stats.ks_2samp(exact[errors.argmin(axis=1)], np.repeat(exact, 1000)).pvalue > 0.01


@pytest.mark.parametrize(("samples", "imputed_fraction"), [(70, 0), (700, 0), (70, 0.3)])
def test_window_statistics_combine_those_of_single_variants(samples, imputed_fraction):
    rng = np.random.default_rng(1)
    dosages = simulate_linked_genotypes(rng, 300, samples)
    dosages += (
        (1 - dosages) * rng.random(dosages.shape) * (rng.random(dosages.shape) < imputed_fraction)
    )
    dosages = dosages[dosages.std(axis=1) > 0]
    norms, basis, scores, _ = make_permutation_problem(dosages, 3, rng)
    windows = [(0, len(dosages)), (37, 250), (100, 110), (5, 5)]
    windows += [(j, j + 1) for j in range(len(dosages))]
    first_rows, stop_rows = zip(*windows, strict=True)

    priors = np.tile(rng.random(len(dosages)), (len(windows), 1))
    maxima, sums = compute_permuted_statistics(
        dosages,
        norms,
        basis,
        np.tile(scores, (len(windows), 1)),
        first_rows,
        stop_rows,
        priors,
        70,
        2,
    )
    for index, (first, last) in enumerate(windows[:4]):
        r2 = maxima[4:][first:last]
        np.testing.assert_allclose(maxima[index], r2.max(axis=0, initial=0), rtol=1e-4)
        expected = priors[0, first:last] @ np.exp((samples - 5) * r2 / 2)
        np.testing.assert_allclose(sums[index], expected, rtol=2e-3)


def test_beta_fit_recovers_independent_test_count():
    df, tests = 200, 40
    maxima = np.random.default_rng(0).beta(0.5, df / 2, (20_000, tests)).max(axis=1)
    fit = fit_beta(maxima, 300)
    assert fit == pytest.approx((1, tests, df), rel=0.1)
    pvalues = stats.beta.sf(maxima, 0.5, fit.df / 2)
    assert fit[:2] == pytest.approx(stats.beta.fit(pvalues, floc=0, fscale=1)[:2], rel=2e-3)

    columns = compute_gene_level_pvalues(0.07, maxima, df)
    nominal = stats.beta.sf(0.07, 0.5, df / 2)
    assert columns["pval_beta"] == pytest.approx(1 - (1 - nominal) ** tests, rel=0.15)
    assert columns["pval_perm"] == ((maxima >= 0.07).sum() + 1) / 20_001
    fits = np.array([[columns[name] for name in ("beta_shape1", "beta_shape2", "true_df")]])
    assert compute_nominal_threshold(columns["pval_beta"], fits, df) == pytest.approx(nominal)


def test_weighted_tail_is_within_twice_the_exact_tail_of_identical_variants():
    df = 300
    r2 = np.random.default_rng(0).beta(0.5, df / 2, 10_000)
    tail, _ = fit_tail(df * r2 / 2, r2, df)
    for level in [1e-3, 1e-6]:
        statistic = df * stats.beta.isf(level, 0.5, df / 2) / 2
        assert 0.9 < np.exp(tail.compute_log_pvalue(statistic, df)) / level < 2


def test_gene_level_log_pvalue_does_not_underflow():
    maxima = np.random.default_rng(0).beta(0.5, 5000, (5000, 10)).max(axis=1)
    columns = compute_gene_level_pvalues(0.5, maxima, 10_000)
    assert columns["pval_beta"] == 0
    assert columns["neg_log10_pval_beta"] == pytest.approx(5000 * np.log10(2), rel=0.15)


def test_discrete_null_returns_only_permutation_pvalue():
    assert compute_gene_level_pvalues(0.2, np.tile([0.1, 0.2, 0.3], 33), 10) == {"pval_perm": 0.67}


def test_qvalues_scale_benjamini_hochberg_by_null_fraction():
    pvalues = np.array([0.001, 0.002, 0.01, 0.02, 0.03, 0.04, 0.3, 0.9])
    bh_qvalues = stats.false_discovery_control(pvalues)
    np.testing.assert_allclose(compute_storey_qvalues(pvalues, 0), bh_qvalues)
    actual = compute_storey_qvalues(np.append(pvalues, np.nan))
    np.testing.assert_allclose(actual, [*bh_qvalues[:7] / 2, 0.9, np.nan])
