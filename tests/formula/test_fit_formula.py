import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import huberfit
from huberfit import AdaptiveHuberRegressor, fit_formula, plot

LEAST_SQUARES, MAD = AdaptiveHuberRegressor(np.inf), AdaptiveHuberRegressor("mad")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + site",
        "y ~ x * site + np.log(z) + C(year)",
        "y ~ 0 + site + site:x",
        "y ~ site:C(year) + I(x**2)",
        "y ~ bs(z, df=5) + center(x) + C(site, Treatment('south'))",
        "y ~ x + C(site, Sum)",
    ],
)
def test_mad_equals_statsmodels_rlm(panel, formula):
    model, expected = fit_formula(formula, panel, MAD), smf.rlm(formula, panel).fit(tol=1e-13)
    assert_allclose(np.sort(model.coef), np.sort(expected.params), atol=1e-5)
    assert_allclose(np.sort(model.summary("H1").se), np.sort(expected.bse), rtol=1e-5)
    assert_allclose(model.predict(panel[:3]), expected.fittedvalues[:3], atol=1e-5)
    assert_allclose(model.residuals, expected.resid, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        *("HuberLasso", "HuberElasticNetCV", "MEstimator", "MMRegressor", "LTSRegressor"),
        *("SEstimator", "RANSACRegressor", "TheilSenRegressor", "GeneralizedHuberRegressor"),
    ],
)
def test_matches_estimator_on_indicator_columns(panel, name):
    X = np.column_stack([panel["x"], panel["site"] == "north", panel["site"] == "south"])
    expected = getattr(huberfit, name)().fit(X, panel["y"])
    model = fit_formula("y ~ x + site", panel, getattr(huberfit, name)())
    assert list(model.summary().names) == ["intercept", "x", "site[north]", "site[south]"]
    assert_allclose(model.summary().estimate, [expected.intercept_, *expected.coef_], atol=1e-6)
    assert_allclose(model.predict(panel), expected.predict(X), atol=1e-5)


def test_fits_classifier_and_several_responses(panel):
    model = fit_formula("site ~ x + y", panel, huberfit.HuberClassifier())
    expected = huberfit.HuberClassifier().fit(X := panel[["x", "y"]], panel["site"])
    assert model.predict(panel).tolist() == expected.predict(X).tolist()
    assert list(model.coef) == ["east", "north", "south"]
    estimator = huberfit.LowRankHuberRegressor(0.1, tau=1)
    model = fit_formula("cbind(y, z) ~ x + w", panel, estimator)
    estimator.fit(X := panel[["x", "w"]], panel[["y", "z"]])
    assert_allclose(model.fitted, estimator.predict(X))
    assert "z: w" in model.summary().names


def test_frame_types_agree_and_missing_rows_are_counted(panel, tmp_path):
    panel = panel.reset_index(drop=True).assign(flag=lambda frame: frame["z"] > 3)
    expected = fit_formula("y ~ x + site + flag", panel[3:], weights="w")
    panel.loc[0, "y"] = panel.loc[1, "site"] = panel.loc[2, "w"] = panel.loc[3, "z"] = None
    panel.to_csv(tmp_path / "panel.csv")
    categorical = pl.from_pandas(panel).with_columns(pl.col("site").cast(pl.Categorical))
    for data in [panel, panel.convert_dtypes(), categorical, tmp_path / "panel.csv"]:
        with pytest.warns(UserWarning, match="leaving out 3 of"):
            model = fit_formula("y ~ x + site + flag", data, weights="w")
        pd.testing.assert_series_equal(model.coef, expected.coef)
        assert model.missing_count == 3
        assert "3 left out" in str(model.summary())
        with pytest.warns(UserWarning, match="no prediction for 1 of"):
            predicted = model.predict(data)
        assert np.flatnonzero(np.isnan(predicted)).tolist() == [1]
        assert_allclose(predicted[3:], expected.fitted)


def test_reads_declared_levels_dates_and_index_levels(panel):
    panel["site"] = pd.Categorical(panel["site"], ["west", "south", "north", "east"])
    panel["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(panel["firm"], unit="D")
    model = fit_formula("y ~ site + date + year", panel.set_index(["firm", "year"]), MAD)
    assert list(model.coef.index) == ["intercept", "site[north]", "site[east]", "date", "year"]
    assert_allclose(model.coef[1:], fit_formula("y ~ site + firm + year", panel, MAD).coef[1:])


def test_predicts_one_row_with_training_state_after_pickling(panel):
    model = fit_formula("y ~ poly(x, 2) + ns(z, 3) + scale(w) + C(year, ref=2003)", panel)
    assert "year[2003]" not in model.coef
    restored = pickle.loads(pickle.dumps(model))
    row = panel[:1].astype({"year": float})
    assert_allclose(restored.predict(row), model.fitted[:1])
    assert_allclose(restored.mean_interval(row).mean(), model.fitted.iloc[0])
    with pytest.raises(ValueError, match="does not know the level '1999' of year"):
        model.predict(row.assign(year=1999))


def test_anova_equals_type_two_least_squares(panel):
    formula = "y ~ x * site + C(year) * site + z"
    table = fit_formula(formula, panel, LEAST_SQUARES).anova(cov="H1").to_frame()
    expected = anova_lm(smf.ols(formula, panel).fit(), typ=2)
    assert_allclose(np.sort(table["F"]), np.sort(expected["F"].dropna()), rtol=1e-8)
    assert_allclose(table.loc["year", "pvalue"], expected.loc["C(year)", "PR(>F)"])


@pytest.mark.parametrize("cov", ["CR2", "cluster"])
def test_anova_skips_a_term_with_more_coefficients_than_clusters(panel, cov):
    table = fit_formula("y ~ x + C(year)", panel, cluster="site").anova(cov=cov)
    assert table.df.tolist() == [1, 5]
    assert np.isnan(table.pvalue).tolist() == [False, True]


@pytest.mark.parametrize("absorbed", [False, True])
def test_anova_of_nested_models_equals_least_squares(panel, absorbed):
    formulas = ["y ~ x + z", "y ~ x + bs(z, df=5) + site"]
    small, large = (fit_formula(f + " | firm" * absorbed, panel, LEAST_SQUARES) for f in formulas)
    expected = anova_lm(*(smf.ols(f + " + C(firm)" * absorbed, panel).fit() for f in formulas))
    for table in [large.anova(small, cov="H1"), small.anova(large, cov="H1")]:
        assert table.df == [6]
        assert_allclose(table.pvalue, expected["Pr(>F)"][1])
    with pytest.raises(ValueError, match="not nested"):
        large.anova("y ~ x:z" + " | firm" * absorbed)


@pytest.mark.parametrize("errors", ["lognormal", "standard_cauchy"])
def test_prediction_interval_covers_each_tail(errors):
    rng = np.random.default_rng(1)
    x = rng.normal(size=24_000)
    data = pd.DataFrame({"x": x, "y": x + getattr(rng, errors)(size=len(x))})
    lower, upper = fit_formula("y ~ x", data[:4000]).prediction_interval(data[4000:]).T
    tails = np.mean(data["y"][4000:] < lower), np.mean(data["y"][4000:] > upper)
    assert_allclose(tails, 0.025, atol=0.008)


def test_plots_take_a_formula_model(panel):
    model = fit_formula("y ~ x + z | firm", panel, MAD)
    points = np.vstack([c.get_offsets() for c in plot.residuals(model).collections])
    assert_allclose(np.sort(points, axis=0), np.sort(np.c_[model.fitted, model.residuals], axis=0))
    ratios = np.concatenate([line.get_ydata() for line in plot.diagnostics(model).lines[:-3]])
    assert_allclose(np.sort(ratios), np.sort(model.residuals / model.scale_), atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("site ~ x", {}, "response site must be numeric"),
        ("log(y) ~ x", {}, r"row \d+: log\(y\) is not a finite number"),
        ("y ~ 1", {}, "no predictor"),
        ("y ~ C(x):C(z)", {}, "the limit is 2,000"),
        ("y ~ x", {"weights": "x"}, "a negative weight"),
        ("y ~ x", {"weights": [1, 2, 3]}, "a value for each of"),
        ("y ~ x", {"cluster": "frim"}, "did you mean 'firm'"),
        ("y ~ x", {"cluster": "firm", "time": "year"}, "not both"),
        ("y ~ x", {"cluster": "firm", "estimator": huberfit.HuberLasso()}, "no standard errors"),
        ("y ~ x | firm", {"estimator": huberfit.MMRegressor()}, "only AdaptiveHuberRegressor"),
        ("y ~ I(2 * firm) | firm", {}, "no predictor varies"),
        ("y ~ x | z", {}, "every row is alone"),
        ("cbind(y, z) ~ x", {}, "takes one response"),
    ],
)
def test_rejects_invalid_input(panel, formula, options, message):
    with pytest.raises(ValueError, match=message):
        fit_formula(formula, panel, **options)
