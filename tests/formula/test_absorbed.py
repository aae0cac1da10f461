import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from bench.studies.panel_coverage import make_panel
from huberfit import AdaptiveHuberRegressor, fit_formula
from huberfit._linear.rank import RankWarning

LEAST_SQUARES, MAD = AdaptiveHuberRegressor(np.inf), AdaptiveHuberRegressor("mad")


@pytest.mark.parametrize("tau", [0.01, 1.5, np.inf])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("absorbed", "indicators"),
    [
        ("firm", "C(firm)"),
        ("year + firm + site", "C(firm) + C(year) + site"),
        ("firm + site^year", "C(firm) + site:C(year)"),
    ],
)
def test_equals_indicator_columns(panel, tau, weights, absorbed, indicators):
    estimator = AdaptiveHuberRegressor(tau)
    model = fit_formula(f"y ~ x + z | {absorbed}", panel, estimator, weights)
    expected = fit_formula(f"y ~ x + z + {indicators}", panel, estimator, weights)
    assert_allclose(model.coef, expected.coef[["x", "z"]], atol=1e-6)
    # ψ is unique, even where an effect is not.
    assert_allclose(model.residuals.clip(-tau, tau), expected.residuals.clip(-tau, tau), atol=1e-6)
    assert_allclose(model.predict(panel), model.fitted)
    assert model.summary("HC3").df == pytest.approx(expected.summary().df)


@pytest.mark.parametrize("cluster", ["firm", "year", "firm + year"])
@pytest.mark.parametrize("absorbed", ["", " | firm", " | firm + year"])
def test_least_squares_equals_pyfixest(panel, cluster, absorbed):
    feols = pytest.importorskip("pyfixest").feols
    expected = feols(f"y ~ x + z{absorbed}", panel, vcov={"CRV1": cluster}, weights="w")
    model = fit_formula(f"y ~ x + z{absorbed}", panel, LEAST_SQUARES, "w", cluster)
    summary = model.summary("cluster")
    assert_allclose(summary.estimate, expected.coef(), rtol=1e-6)
    assert_allclose(summary.se, expected.se(), rtol=1e-6)
    assert_allclose(summary.pvalue, expected.pvalue(), rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize(("cov", "cov_type"), [("H1", "nonrobust"), ("HC3", "HC3")])
def test_least_squares_errors_equal_statsmodels(panel, cov, cov_type):
    expected = smf.ols("y ~ x + z + C(firm)", panel).fit(cov_type=cov_type).bse[["x", "z"]]
    assert_allclose(fit_formula("y ~ x + z | firm", panel, LEAST_SQUARES).summary(cov).se, expected)


@pytest.mark.parametrize("year_count", [2, 3, 12])
def test_scale_is_consistent_in_small_groups(year_count):
    data = make_panel(np.random.default_rng(2), "normal", 12_000 // year_count, year_count)
    model = fit_formula("y ~ x1 + x2 | firm + year", data, MAD)
    assert model.scale_ == pytest.approx(1, abs=0.04)
    shuffled = fit_formula(model.formula, data.sample(frac=1, random_state=0), MAD)
    assert_allclose(shuffled.coef, model.coef, atol=1e-7)


@pytest.mark.parametrize("outlier", [1e3, 1e300])
@pytest.mark.parametrize("year_count", [2, 3])
def test_fit_resists_extreme_outliers(outlier, year_count):
    data = make_panel(np.random.default_rng(3), "normal", 1000, year_count)
    data.loc[::17, "y"] = outlier
    model = fit_formula("y ~ x1 + x2 | firm + year", data)
    assert_allclose(model.coef, 1, atol=0.1)
    assert model.summary().se.max() < 0.05
    assert model.outliers_[::17].all()
    assert model.effects["firm"].abs().max() < 20


@pytest.mark.parametrize("factor", [1e-150, 1e150])
def test_is_equivariant(panel, factor):
    expected = fit_formula("y ~ x + z | firm + year", panel).summary()
    scaled = panel.assign(y=(panel["y"] + 1e3 * panel["firm"]) * factor, z=panel["z"] + 1e6)
    summary = fit_formula("y ~ x + z | firm + year", scaled).summary()
    assert_allclose(summary.conf_int / factor, expected.conf_int, rtol=1e-5)


def test_default_estimates_mean_under_skew_and_heteroscedasticity():
    rng = np.random.default_rng(4)
    firm, group = np.arange(20_000) // 5, rng.integers(2, size=20_000)
    y = rng.normal(size=4000)[firm] + (1 + group) * rng.exponential(size=20_000)
    model = fit_formula("y ~ group | firm", {"y": y, "group": group, "firm": firm})
    assert model.coef["group"] == pytest.approx(1, abs=0.06)
    assert abs(model.residuals.mean()) < 0.05


def test_binary_response_uses_least_squares_and_exact_fit_is_found(panel):
    formula = "I(y > 1) ~ x | firm"
    assert_allclose(
        fit_formula(formula, panel).coef, fit_formula(formula, panel, LEAST_SQUARES).coef
    )
    panel["y"] = 2 * panel["x"] + panel["firm"] + 100 * (np.arange(len(panel)) < 3)
    assert_allclose(fit_formula("y ~ x | firm", panel).coef, 2, rtol=1e-8)


def test_drops_singletons_recursively_and_predicts_nan_for_them(panel):
    extra = panel[:3].assign(firm=[100, 100, 101], year=[2000, 1990, 2001])
    with pytest.warns(UserWarning, match="leaving out 3 of .* alone"):
        model = fit_formula("y ~ x | firm + year", pd.concat([panel, extra]))
    assert model.singleton_count == 3
    restored = pickle.loads(pickle.dumps(model))
    assert_allclose(restored.conf_int(), fit_formula("y ~ x | firm + year", panel).conf_int())
    with pytest.warns(UserWarning, match="no prediction for 3 of 4 rows"):
        predicted = model.predict(pd.concat([extra, panel[:1]]))
    assert_allclose(predicted, [np.nan] * 3 + [model.fitted.iloc[0]])


def test_reports_predictors_that_the_effects_explain(panel):
    panel = panel.assign(
        size=np.sqrt(panel["firm"]), age=panel["year"] - panel["firm"] + panel["x"]
    )
    with pytest.warns(RankWarning, match="'size', 'age'"):
        model = fit_formula("y ~ x + size + age | firm + year", panel)
    assert_allclose(model.coef, [*fit_formula("y ~ x | firm + year", panel).coef, 0, 0], atol=1e-7)
    assert model.anova().df.tolist() == [1, 0, 0]


def test_counts_clusters_in_which_no_predictor_varies(panel):
    model = fit_formula("y ~ x | firm", panel.assign(x=panel["x"].where(panel["firm"] < 3, 0)))
    assert model.summary("cluster").df == 39


def test_counts_one_constant_for_each_connected_component(panel):
    panel["year"] += 100 * (panel["firm"] < 20)
    indicators = pd.get_dummies(panel[["firm", "year"]].astype(str)).to_numpy(float)
    expected = len(panel) - np.linalg.matrix_rank(indicators) - 1
    assert fit_formula("y ~ x | firm + year", panel, MAD).summary("HC3").df == expected
