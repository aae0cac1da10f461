"""fit_many against statsmodels and against itself on rearranged input."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from huberfit import fit_many
from huberfit.many import benjamini_hochberg

FIELDS = ["coef", "se", "intercept", "pvalue", "tau", "n_used"]


def make_problem(rows=80, responses=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 4))
    return X, 2 + 0.3 * X[:, :1] + X[:, 3:] + rng.standard_t(3, (rows, responses))


def fit_statsmodels_rlm(design, y):
    return sm.RLM(y, design).fit(conv="coefs", tol=1e-12, maxiter=500)


def assert_same(actual, expected, rtol=1e-6):
    for field in FIELDS:
        assert_allclose(getattr(actual, field), getattr(expected, field), rtol, 1e-7 * (rtol > 0))


def test_estimates_and_standard_errors_match_statsmodels():
    X, Y = make_problem()
    fits = fit_many(X, Y, test=0)
    for j, y in enumerate(Y.T):
        expected = fit_statsmodels_rlm(sm.add_constant(X), y)
        assert_allclose([fits.intercept[j], *fits.coef[j]], expected.params, atol=1e-6)
        assert_allclose([fits.intercept_se[j], *fits.se[j]], expected.bse, rtol=1e-6)
        assert_allclose([fits.scale[j], fits.tau[j] / 1.345], expected.scale, rtol=1e-6)
        assert fits.clipped[j] == pytest.approx(np.mean(expected.weights < 1))


@pytest.mark.parametrize("rows", [9, 80])
@pytest.mark.parametrize(
    "contrast",
    [
        [[0, 1, 0, 0, 0]],
        [[0, 1, -1, 0.5, 0]],
        [[0, 1, -1, 0, 0], [0, 0, 1, -1, 0]],
        [[1, 0, 0, 0, 0]],
        [[1, 2, 0, 0, 0], [0, 0, 0, 1, 0]],
        np.eye(5),
    ],
)
def test_infinite_tau_is_weighted_least_squares(rows, contrast):
    X, Y = make_problem(rows)
    X += 3
    weights = np.random.default_rng(1).uniform(0.1, 5, Y.shape)
    fits = fit_many(X, Y, contrast=contrast, tau=np.inf, precision_weights=weights)
    for j in range(Y.shape[1]):
        expected = sm.WLS(Y[:, j], sm.add_constant(X), weights[:, j]).fit()
        assert_allclose(fits.se[j], expected.bse[1:], rtol=1e-9)
        assert_allclose(fits.pvalue[j], expected.f_test(contrast).pvalue, rtol=1e-8)
        assert_allclose(fits.effect[j], expected.t_test(contrast).effect, rtol=1e-8)
        assert_allclose(fits.effect_se[j], expected.t_test(contrast).sd.ravel(), rtol=1e-8)


@pytest.mark.parametrize("tested", [[0], [0, 2]])
def test_large_sample_statistic_is_close_to_statsmodels_wald_test(tested):
    X, Y = make_problem(rows=3000)
    for y, statistic in zip(Y.T, fit_many(X, Y, test=tested).statistic, strict=True):
        expected = fit_statsmodels_rlm(sm.add_constant(X), y).f_test(np.eye(5)[np.add(tested, 1)])
        assert statistic ** (2 / len(tested)) == pytest.approx(expected.fvalue, rel=0.15)


def test_contrast_matches_reparametrised_design():
    X, Y = make_problem()
    by_contrast = fit_many(X, Y, contrast=[1, -1, 0, 0])
    by_column = fit_many(np.column_stack([X[:, 0], X[:, 0] + X[:, 1], X[:, 2:]]), Y, test=0)
    assert_allclose(by_contrast.statistic, by_column.statistic, rtol=1e-5)
    assert_allclose(by_contrast.effect[:, 0], by_column.coef[:, 0], atol=1e-6)


def test_redundant_contrasts_add_no_degrees_of_freedom():
    X, Y = make_problem()
    pairs = [[1, -1, 0, 0], [0, 1, -1, 0], [1, 0, -1, 0]]
    assert_same(fit_many(X, Y, contrast=pairs), fit_many(X, Y, contrast=pairs[:2]))


@pytest.mark.parametrize("rows", [14, 80])
def test_missing_values_and_zero_weights_drop_the_row(rows):
    X, Y = make_problem(rows)
    expected = fit_many(X[3:], Y[3:], test=0)
    Y[:3] = 1e6
    assert_same(fit_many(X, Y, test=0, precision_weights=np.arange(rows) >= 3), expected, 1e-5)
    Y[:3] = np.nan
    assert_same(fit_many(X, Y, test=0), expected, 1e-5)


@pytest.mark.parametrize("rows", [80, 200])
def test_missing_rows_are_dropped_per_response(rows):
    X, Y = make_problem(rows)
    Y[np.random.default_rng(1).random(Y.shape) < 0.1] = np.nan
    fits = fit_many(X, Y, test=0)
    for j, present in enumerate(~np.isnan(Y.T)):
        alone = fit_many(X[present], Y[present, j], test=0)
        for field in FIELDS:
            assert_allclose(getattr(fits, field)[j], getattr(alone, field)[0], rtol=1e-5)


def test_precision_weights_scale_the_rows():
    X, Y = make_problem()
    weights = np.random.default_rng(1).uniform(0.1, 5, Y.shape)
    fits = fit_many(X, Y, precision_weights=weights)
    for j, roots in enumerate(np.sqrt(weights.T)):
        expected = fit_statsmodels_rlm(roots[:, None] * sm.add_constant(X), roots * Y[:, j])
        assert_allclose([fits.intercept[j], *fits.coef[j]], expected.params, atol=1e-6)
        assert_allclose(fits.se[j], expected.bse[1:], rtol=1e-6)


def test_fixed_and_tuning_free_tau_satisfy_estimating_equations():
    X, Y = make_problem()
    for tau in (np.linspace(0.2, 3, 6), "tuning-free"):
        fits = fit_many(X, Y, tau=tau, test=0)
        psi = np.clip((Y - fits.intercept - X @ fits.coef.T) / fits.tau, -1, 1)
        assert_allclose(sm.add_constant(X).T @ psi, 0, atol=1e-5)
    assert_allclose((psi**2).sum(axis=0), 5 + np.log(80), rtol=1e-6)


def test_fit_without_intercept_matches_ols():
    X, Y = make_problem()
    fits = fit_many(X[:, :1], Y, test=0, fit_intercept=False, tau=np.inf)
    assert_allclose(fits.pvalue, [sm.OLS(y, X[:, :1]).fit().pvalues[0] for y in Y.T])
    assert_array_equal(fits.intercept, 0)


def test_results_are_independent_of_threads_blocks_and_dask(dask_client):
    X, Y = make_problem(rows=30, responses=4200)
    Y[np.random.default_rng(1).random(Y.shape) < 0.001] = np.nan
    X = X[:, :2]
    expected = fit_many(X, Y, test=0)
    assert_same(fit_many(X, Y, test=0, n_jobs=3), expected, rtol=0)
    assert_same(fit_many(X, Y, test=0, client=dask_client), expected, rtol=0)
    assert_array_equal(fit_many(X, Y[:, -5:], test=0).coef, expected.coef[-5:])


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        sparse.csr_array,
        pd.DataFrame,
        pl.DataFrame,
        np.ndarray.tolist,
        lambda a: a[:, ::-1].copy()[:, ::-1],
        lambda a: a.astype(np.float32),
        lambda a: pd.DataFrame(a).astype("Float64"),
    ],
)
def test_accepts_array_containers(convert):
    X, Y = (values.astype(np.float32).astype(float) for values in make_problem())
    assert_same(fit_many(convert(X), convert(Y), test=0), fit_many(X, Y, test=0))


def test_labelled_rows_and_columns_are_matched_by_label():
    X, Y = make_problem()
    weights = np.random.default_rng(1).uniform(0.1, 5, Y.shape)
    ids = [f"s{row}" for row in range(len(X))]
    frames = [pd.DataFrame(values, ids, list("uvwxyz")) for values in (Y, weights)]
    design = pd.DataFrame(X, ids, list("abcd"))
    fits = fit_many(design, frames[0][::-1], test="a", precision_weights=frames[1].iloc[::-1, ::-1])
    assert_same(fits, fit_many(X, Y, test=0, precision_weights=weights))
    assert_same(
        fit_many(design, Y, contrast={"c": -1, "a": 1}), fit_many(X, Y, contrast=[1, 0, -1, 0])
    )

    table = pickle.loads(pickle.dumps(fits)).to_frame()
    assert list(table.index) == list("uvwxyz")
    assert_array_equal(table["coef_b"], fits.coef[:, 1])
    assert_array_equal(table["qvalue"], fits.qvalue)
    with pytest.raises(ValueError, match="same labels"):
        fit_many(design, frames[0].rename(index={"s3": "other"}))


def test_shuffled_frames_are_aligned_by_index():
    X, Y = make_problem()
    shuffled = pd.DataFrame(Y).sample(frac=1, random_state=0)
    design = pd.DataFrame(X).sample(frac=1, random_state=1)
    assert_same(fit_many(design, shuffled, test=0), fit_many(X, Y, test=0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": 4}, "X has 4 columns"),
        ({"test": "age"}, "neither an index nor the name"),
        ({"test": []}, "test is empty"),
        ({"test": 0, "contrast": [1, 0, 0, 0]}, "not both"),
        ({"contrast": [1, 0]}, "weight for each"),
        ({"contrast": [0, 0, 0, 0]}, "all zero"),
        ({"tau": "auto"}, "tau must be"),
        ({"tau": -1}, "tau must be"),
        ({"tau": np.nan}, "tau must be"),
        ({"precision_weights": np.ones(7)}, "precision_weights has shape"),
        ({"precision_weights": np.r_[-1, np.ones(79)]}, "precision_weights must be"),
        ({"precision_weights": np.r_[np.nan, np.ones(79)]}, "precision_weights must be"),
        ({"precision_weights": np.zeros(80)}, "all zero"),
    ],
)
def test_rejects_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        fit_many(*make_problem(), **options)


def test_rejects_invalid_arrays():
    X, Y = make_problem()
    with pytest.raises(ValueError, match="samples × responses"):
        fit_many(X, Y.T)
    with pytest.raises(ValueError, match="5 coefficients from 4 samples"):
        fit_many(X[:4], Y[:4])
    with pytest.raises(ValueError, match="X must hold only numbers"):
        fit_many(pd.DataFrame({"group": ["a", "b"] * 40}), Y)
    X[5, 2] = np.nan
    with pytest.raises(ValueError, match="X contains NaN in row 5, column 2"):
        fit_many(X, Y)


def test_benjamini_hochberg_matches_scipy_and_skips_nan():
    p = np.random.default_rng(0).random(200).round(2) ** 3
    q = benjamini_hochberg(np.r_[np.nan, p])
    assert np.isnan(q[0])
    assert_allclose(q[1:], stats.false_discovery_control(p))
