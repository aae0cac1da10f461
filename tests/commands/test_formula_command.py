import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from huberfit import AdaptiveHuberRegressor, HuberLasso, fit_formula
from huberfit.cli import main

STORED_MODEL_PATHS = {
    version: Path(__file__).with_name(f"model_version_{version}.json") for version in (1, 2)
}


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    firm, days = np.arange(120) // 5, rng.integers(400, size=120)
    x, site = rng.uniform(1, 3, 120), rng.choice(["east", "north"], 120)
    y = np.exp(x + firm / 10 + days / 100 + rng.standard_t(3, 120) / 5)
    dates = pd.Timestamp("2023-06-01") + pd.to_timedelta(days, unit="D")
    frame = pd.DataFrame({"y": y, "t(9;22)": x, "site": site, "firm": firm, "run date": dates})
    frame.to_csv("data.csv", index=False)
    return frame


def run_command(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def predict_table(model, table):
    return pd.read_csv(io.StringIO(run_command("predict", model, table).stdout), sep="\t")


@pytest.mark.parametrize(
    ("formula", "options", "arguments"),
    [
        ("log(y) ~ poly(t(9;22), 2) * site + ns(run date, 3)", [], {}),
        ("log(y) ~ bs(t(9;22), df=4) + scale(run date) | firm^site", [], {}),
        (
            "log(y) ~ . - site | firm",
            ["--tau", "mad"],
            {"estimator": AdaptiveHuberRegressor("mad")},
        ),
        ("y ~ .", ["--cluster", "firm,site"], {"cluster": ["firm", "site"]}),
        ("y ~ t(9;22)", ["--time", "run date"], {"time": "run date"}),
        ("y ~ .", ["--no-intercept"], {"estimator": AdaptiveHuberRegressor(fit_intercept=False)}),
        ("y ~ C(firm, Sum)", ["--sparse", "--alpha", "1"], {"estimator": HuberLasso(1.0)}),
        (
            "t(9;22) ~ y",
            ["--set", "leverage=truncate"],
            {"estimator": AdaptiveHuberRegressor(leverage="truncate")},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:leaving out", "ignore:no prediction")
def test_saved_formula_model_matches_library(frame, formula, options, arguments):
    outputs = ["--save", "m.json", "--out", "c.csv", "--residuals", "r.csv"]
    run_command("fit", "data.csv", "--formula", formula, *outputs, *options)
    model, coefficients = fit_formula(formula, frame, **arguments), pd.read_csv("c.csv")
    assert json.loads(Path("m.json").read_text())["version"] == 2
    assert_allclose(coefficients["estimate"], model.coef, rtol=1e-5)
    assert_allclose(coefficients.get("se", np.nan), model.summary().se, rtol=1e-5)
    assert_allclose(pd.read_csv("r.csv")["residual"].dropna(), model.residuals, 1e-5, 1e-5)
    frame[:7].astype({"firm": float}).to_parquet("new.parquet")
    predicted = predict_table("m.json", "new.parquet")["prediction"]
    assert_allclose(predicted, model.predict(frame[:7]), rtol=1e-5)


def test_saved_formula_matches_names_in_any_case(frame):
    run_command("fit", "data.csv", "--formula", "Y ~ SITE", "--tau", "inf", "--save", "m.json")
    expected = frame.groupby("site")["y"].transform("mean")
    assert_allclose(predict_table("m.json", "data.csv")["prediction"], expected)


def test_iso_dates_give_a_slope_per_day(frame):
    frame.assign(y=np.log(frame["y"])).to_csv("data.csv", index=False)
    run_command("fit", "data.csv", "--target", "y", "--save", "m.json", "--residuals", "r.csv")
    coefficients = json.loads(Path("m.json").read_text())["outputs"][0]["coefficients"]
    assert coefficients["run date"] == pytest.approx(0.01, abs=1e-3)
    frame.to_parquet("new.parquet")
    expected = pd.read_csv("r.csv")["prediction"]
    assert_allclose(predict_table("m.json", "new.parquet")["prediction"], expected)
    Path("new.csv").write_text("t(9;22),site,firm,run date\n1,east,1,2023-02-30\n")
    assert (
        "line 2, column 'run date'" in run_command("predict", "m.json", "new.csv", status=1).stderr
    )


def test_levels_match_by_value(frame):
    frame = pd.DataFrame({"y": frame["y"], "dose": frame["firm"] % 3, "flag": frame["firm"] > 9})
    frame.to_csv("data.csv", index=False)
    run_command("fit", "data.csv", "--target", "y", "--categorical", "dose", "--save", "m.json")
    frame.astype({"dose": float}).to_csv("new.csv")
    frame.to_parquet("new.parquet")
    for path in ("new.csv", "new.parquet"):
        assert_allclose(
            predict_table("m.json", path).iloc[:, -1],
            predict_table("m.json", "data.csv").iloc[:, -1],
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "y"], "'label' needs 3,300 indicator columns, and the limit is 2,000"),
        (["--formula", "y ~ label"], "absorb it"),
        (["--target", "label", "--method", "classifier"], "3,300 classes, and the limit is 1,000"),
    ],
)
@pytest.mark.usefixtures("frame")
def test_rejects_too_many_levels(arguments, message):
    labels = [f"level {row % 3300}" for row in range(10_000)]
    pd.DataFrame({"y": np.arange(10_000), "label": labels}).to_csv("data.csv", index=False)
    assert message in run_command("fit", "data.csv", *arguments, status=1).stderr


@pytest.mark.usefixtures("frame")
def test_predict_reads_version_2_model():
    Path("new.csv").write_text("x,site,firm\n1,east,a\n3,north,b\n3,north,c\n")
    predicted = predict_table(str(STORED_MODEL_PATHS[2]), "new.csv")["prediction"]
    assert_allclose(predicted, [2 * (1 - 2) + 10, 2 * (3 - 2) + 0.5 + 20, np.nan])


@pytest.mark.parametrize(
    ("version", "keys", "text", "message"),
    [
        (1, ["predictors", 0, "bounds"], "[2000, 1000]", "malformed"),
        (1, ["predictors", 0, "bounds"], "[null, 1000]", "malformed"),
        (1, ["predictors", 1, "levels"], '"abc"', "malformed"),
        (1, ["outputs", 0, "intercept"], "1e400", "not all finite"),
        (1, ["outputs", 0, "intercept"], "1" + "0" * 400, "too large"),
        (1, ["outputs", 0, "intercept"], '"1"', "not all finite"),
        (1, ["classes"], "[1, 2]", "classes do not match"),
        (1, ["link"], "[" * 100_000 + "]" * 100_000, "corrupt"),
        (2, ["formula", "text"], "\"y ~ {open('created', 'w')}\"", "no column or function 'open'"),
        (2, ["formula", "kinds"], "[]", "corrupt"),
        (2, ["formula", "levels"], "{}", "does not match its stored"),
        (2, ["formula", "transforms"], "{}", "does not match its stored"),
        (2, ["formula", "transforms", "center(x)", "center"], '"a"', "cannot evaluate"),
        (2, ["outputs", 0, "effects"], "[[1]]", "effects do not match"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.usefixtures("frame")
def test_corrupt_model_gives_one_line_error(version, keys, text, message):
    content = parent = json.loads(STORED_MODEL_PATHS[version].read_text())
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = "REPLACED"
    Path("m.json").write_text(json.dumps(content).replace('"REPLACED"', text))
    Path("new.csv").write_text("x,dose,site,firm\n1,1,east,a\n3,1,north,b\n")
    (line,) = run_command("predict", "m.json", "new.csv", status=1).stderr.splitlines()
    assert message in line
    assert not Path("created").exists()
