"""Standard errors, tests and intervals against statsmodels and explicit formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from bench.studies.coverage import simulate_coverage
from bench.studies.error_distributions import ERROR_DISTRIBUTIONS
from hard_inputs import make_problem
from huberfit import AdaptiveHuberRegressor
from huberfit._core.stats import compute_h1_scale, estimate_huber_curvature
from huberfit.datasets import load_stackloss

ANALYTIC = ["HC3", "H1", "H2", "H3"]
GROUPS = np.arange(100) // 4


def fit_model(X, y, tau="auto", **options):
    return AdaptiveHuberRegressor(tau).fit(X, y, **options)


def test_standard_errors_match_published_stack_loss_values():
    model = fit_model(*load_stackloss(), "mad")
    assert_allclose(model.summary("H1").se, [9.79189854, 0.11100521, 0.30293016, 0.12864961], 1e-6)
    assert_allclose(model.summary("H2").se, [9.08950419, 0.11945975, 0.32235497, 0.11796313], 1e-6)


@pytest.mark.parametrize("cov", ["H1", "H2", "H3"])
def test_classical_covariances_match_statsmodels(cov):
    X, y = make_problem()
    expected = sm.RLM(y, sm.add_constant(X)).fit(cov=cov, tol=1e-13, maxiter=200).bcov_scaled
    assert_allclose(fit_model(X, y, "mad").cov_params(cov), expected, atol=1e-7)


@pytest.mark.parametrize(("cov", "groups"), [("HC3", None), ("cluster", GROUPS)])
def test_least_squares_matches_statsmodels(cov, groups):
    X, y = make_problem()
    options = {"cov": cov, "groups": groups}
    statsmodels_options = {} if groups is None else {"groups": groups}
    expected = (
        sm.OLS(y, sm.add_constant(X))
        .fit()
        .get_robustcov_results(cov, use_t=True, **statsmodels_options)
    )
    model = fit_model(X, y, np.inf)
    assert_allclose(model.conf_int(0.9, **options), expected.conf_int(0.1))
    assert_allclose(model.summary(**options).pvalue, expected.pvalues)
    bounds = expected.t_test(sm.add_constant(X)).conf_int()
    assert_allclose(model.mean_interval(X, **options), bounds)
    contrasts = np.array([[0, 0, 0, 1, -1, 0], [0, 1, 0, 0, 0, 0.5]])
    test, reference = (
        model.wald_test(contrasts, [0, 3], **options),
        expected.f_test((contrasts, [0, 3])),
    )
    assert_allclose([test.statistic, test.pvalue], [reference.fvalue, reference.pvalue])


def test_hc3_with_a_separate_intercept_is_the_stacked_sandwich():
    X, y, _ = ERROR_DISTRIBUTIONS["log-normal × exp(x₁/2)"].sample(np.random.default_rng(0), 300)
    X += 2
    model, Z = fit_model(X, y, "two-step"), sm.add_constant(X)
    errors = y - model.predict(X)
    r = errors - model.clip_centre_
    inside, second = np.abs(r) <= model.tau_, np.abs(errors) <= model.intercept_tau_
    A = Z.T @ (inside[:, None] * Z)
    inflation = 1 / (1 - inside * np.sum(Z @ np.linalg.inv(A) * Z, axis=1))
    slopes = np.linalg.solve(A, Z.T * np.clip(r, -model.tau_, model.tau_))[1:]
    psi = np.clip(errors, -model.intercept_tau_, model.intercept_tau_)
    influence = np.vstack([(psi - second @ X @ slopes) / second.sum(), slopes]) * inflation
    assert_allclose(model.cov_params(), influence @ influence.T, rtol=1e-6)


def test_h1_at_small_tau_matches_core_estimate():
    X, y = make_problem(rows=40)
    model, Z = fit_model(X, y, 0.01), sm.add_constant(X)
    residuals = y - model.predict(X)
    curvature = estimate_huber_curvature(residuals, None, 0.01, 6)
    scale = compute_h1_scale(np.linalg.norm(np.clip(residuals, -0.01, 0.01)), curvature, 40, 6)
    assert_allclose(model.cov_params("H1"), scale**2 * np.linalg.inv(Z.T @ Z), rtol=1e-6)


def test_intervals_cover_at_small_tau():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        model = fit_model(rng.normal(size=(40, 2)), rng.normal(size=40), 0.01)
        covered.append([model.summary(cov).pvalue > 0.05 for cov in ANALYTIC])
    assert np.mean(covered, axis=(0, 2)).min() > 0.85


def test_all_covariances_agree_on_a_large_homoskedastic_sample():
    X, y, _ = ERROR_DISTRIBUTIONS["exponential"].sample(np.random.default_rng(0), 2000)
    model = fit_model(X + 0.5, y)
    for cov in [*ANALYTIC, "bootstrap"]:
        assert_allclose(
            model.summary(cov).se, model.summary("cluster", groups=range(2000)).se, 0.12
        )


@pytest.mark.parametrize("law", ["t, 1.5 d.f.", "normal × exp(x₁/2)"])
def test_default_intervals_cover(law):
    covered, _ = simulate_coverage(
        ERROR_DISTRIBUTIONS[law], 200, 400, "HC3", np.random.default_rng(3)
    )
    assert 0.93 <= covered.mean() <= 0.97


@pytest.mark.parametrize("cov", [*ANALYTIC, "cluster"])
def test_standard_errors_are_equivariant_to_repeats_offset_scale_and_sparsity(cov):
    X, y = make_problem()
    counts = np.random.default_rng(0).integers(0, 4, 100)

    def compute_se(X, y, rows=slice(None), **options):
        groups = GROUPS[rows] if cov == "cluster" else None
        return fit_model(X[rows], y[rows], **options).summary(cov, groups=groups).se

    assert_allclose(
        compute_se(X, y, sample_weight=counts),
        compute_se(X, y, np.arange(100).repeat(counts)),
        1e-6,
    )
    assert_allclose(compute_se(X + 1e9, y * 1e200)[1:], compute_se(X, y)[1:] * 1e200, 1e-5)
    assert_allclose(compute_se(sparse.csr_array(X * (X > 0)), y), compute_se(X * (X > 0), y), 1e-6)


def test_mean_interval_is_accurate_for_ill_conditioned_design():
    X, y = make_problem()
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((5, 5)))[0]
    ill_conditioned = (X * np.logspace(0, -9, 5)) @ rotation
    assert_allclose(
        fit_model(ill_conditioned, y).mean_interval(ill_conditioned),
        fit_model(X, y).mean_interval(X),
        atol=1e-4,
    )


@pytest.mark.parametrize("carriers", [[0.0], [-30.0, 30.0]])
def test_rare_indicator_standard_error_is_not_underestimated(carriers):
    X, y = make_problem()
    y[: len(carriers)] += carriers
    model = fit_model(np.column_stack([X, np.arange(100) < len(carriers)]), y)
    assert 0.4 * model.scale_ < model.summary().se[-1] < np.inf


@pytest.mark.parametrize("cov", ["HC3", "H1", "bootstrap"])
def test_intercept_interval_covers_mean_of_very_skewed_errors(cov):
    X, y, _ = ERROR_DISTRIBUTIONS["log-normal, σ = 2"].sample(np.random.default_rng(0), 2000)
    model = fit_model(X, y)
    lower, upper = model.conf_int(cov=cov)[0]
    assert lower < 1 < upper


def test_wald_test_resolves_named_contrasts():
    X, y = make_problem()
    model = fit_model(pd.DataFrame(X, columns=list("abcde")), y)
    assert_allclose(model.wald_test("c").pvalue, model.summary().pvalue[3])
    named = model.wald_test(["c", {"a": 1, "d": -2}, "c"])
    assert_allclose(named.pvalue, model.wald_test([[0, 0, 1, 0, 0], [1, 0, 0, -2, 0]]).pvalue)
    assert named.contrasts.names == ["c", "a - 2 d", "c"]
    series = pd.Series({"d": -2, "a": 1, "b": 0, "c": 0, "e": 0})
    assert model.wald_test(series).contrasts.names == ["a - 2 d"]
    for contrast, message in [
        ("z", "neither an index nor the name"),
        ([1, 2], "5 columns"),
        ([0] * 5, "no variance"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.wald_test(contrast)


def test_bootstrap_is_reproducible_and_matches_least_squares_theory():
    X, y = make_problem(rows=400)
    model = fit_model(X, y, np.inf)
    draws = model.bootstrap(400, random_state=1)
    assert_array_equal(draws.draws, model.bootstrap(400, random_state=1, n_jobs=2).draws)
    assert_allclose(draws.conf_int(), model.conf_int(), atol=0.05)
    assert draws.pvalue[1] == 1 / 401
    # Twice the drop in loss is about σ²·χ² on six degrees of freedom.
    assert_allclose(2 * draws.loss_margin() / np.var(y - model.predict(X)), 12.59, rtol=0.25)


def test_pickle_stores_standard_errors_without_training_data():
    X, y, _ = ERROR_DISTRIBUTIONS["t₃, 30 columns"].sample(np.random.default_rng(0), 3000)
    stored = pickle.dumps(model := fit_model(X, y))
    restored = pickle.loads(stored)
    assert len(stored) < X.nbytes / 5
    for cov in ANALYTIC:
        assert str(restored.summary(cov)) == str(model.summary(cov))
    with pytest.raises(RuntimeError, match="keeps no rows"):
        restored.bootstrap()


def test_inputs_modified_after_fit_are_copied_or_detected():
    X, y = make_problem()
    expected, small = fit_model(X, y).conf_int(), fit_model(X, y)
    X[:], y[:] = 0, 0
    assert_array_equal(small.conf_int(), expected)

    X, y = make_problem(rows=20_000)
    large = fit_model(X, y)
    X[:, 2] *= 1.5
    for model in (large, pickle.loads(pickle.dumps(large))):
        with pytest.raises(RuntimeError, match="changed after the fit"):
            model.summary()


def test_summary_escapes_feature_names():
    X, y = make_problem()
    summary = fit_model(pd.DataFrame(X, columns=["<b>", "a\nb", "c", "d", "e"]), y).summary(
        level=0.9
    )
    assert "&lt;b&gt;" in summary._repr_html_()
    assert all(text in str(summary) for text in ["'a\\nb'", "Tau (auto)", "Rows clipped", "0.95]"])
    assert_array_equal(summary.to_frame()[["lower", "upper"]], summary.conf_int)


def test_unavailable_standard_errors_report_reason():
    X, y = make_problem()
    with pytest.raises(NotFittedError):
        AdaptiveHuberRegressor().summary()
    for model, reason in [
        (AdaptiveHuberRegressor(alpha=1).fit(X, y), "penalty"),
        (fit_model(X[:6], y[:6]), "no more rows"),
    ]:
        assert reason in str(model.summary())
        with pytest.raises(ValueError, match=reason):
            model.conf_int()
    for options in [{"level": 95}, {"cov": "HC9"}, {"cov": "cluster"}, {"groups": GROUPS}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            fit_model(X, y).conf_int(**options)


def generate_degenerate_problems():
    X, y = make_problem()
    exact_responses = X @ np.arange(5.0)
    yield from [
        (X, exact_responses),
        (X, np.where(np.arange(100) % 4, exact_responses, y)),
        (X, np.full(100, 3.7)),
    ]
    yield from [(X, 0 * y), (X, np.append(y[1:], 1e300)), (X, 1e-200 * y), (X, (y > 6) * 1.0)]
    yield from [(X[:rows], y[:rows]) for rows in (1, 2, 6, 7, 9)]
    yield 0 * X, y


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("tau", ["auto", "mad", "two-step", "lepski", 1.0, np.inf])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_degenerate_fits_pickle_and_summarise(tau, fit_intercept):
    for X, y in generate_degenerate_problems():
        model = AdaptiveHuberRegressor(tau, fit_intercept=fit_intercept).fit(X, y)
        summary = pickle.loads(pickle.dumps(model)).summary()
        assert np.isfinite(summary.estimate).all()
        assert np.isfinite(summary.se).all() or summary.notes
        assert str(summary) == str(model.summary())
