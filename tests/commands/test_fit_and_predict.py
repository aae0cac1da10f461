import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import huberfit
from huberfit.cli import main

STORED_MODEL_PATH = Path(__file__).with_name("model_version_1.json")


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    site = rng.choice(["east", "north", "south"], 60)
    dose, noise = rng.normal(size=(2, 60))
    dose[0] = 8
    y = 1 + 2 * dose - 3 * (site == "south") + 0.3 * rng.standard_t(2, 60)
    ids = [f"{row:03}" for row in range(60)]
    frame = pd.DataFrame({"id": ids, "dose": dose, "site": site, "noise": noise, "y": y})
    frame.to_csv("data.csv", index=False)
    return frame


def run_command(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def parse_output_table(result):
    return pd.read_csv(io.StringIO(result.stdout), sep="\t", dtype={"id": str})


def encode_design(frame):
    sites = [frame["site"] == level for level in ("north", "south")]
    return np.column_stack([frame["dose"], *sites, frame["noise"]])


@pytest.mark.parametrize(
    ("options", "name", "arguments"),
    [
        ("", "AdaptiveHuberRegressor", {}),
        (
            "--tau mad --set leverage=truncate",
            "AdaptiveHuberRegressor",
            {"tau": "mad", "leverage": "truncate"},
        ),
        ("--method OLS", "AdaptiveHuberRegressor", {"tau": np.inf}),
        ("--sparse", "HuberLassoCV", {}),
        ("--sparse --alpha 0.1 --tau 1", "HuberLasso", {"alpha": 0.1, "tau": 1}),
        ("--method elastic-net", "HuberElasticNetCV", {}),
        ("--method m --set loss=bisquare", "MEstimator", {"loss": "bisquare"}),
        ("--method lts --set breakdown=0.25", "LTSRegressor", {"breakdown": 0.25}),
        ("--method s", "SEstimator", {}),
        ("--method mm", "MMRegressor", {}),
        ("--method ransac --set random-state=3", "RANSACRegressor", {"random_state": 3}),
        ("--method theil-sen", "TheilSenRegressor", {}),
        ("--method generalized", "GeneralizedHuberRegressor", {}),
    ],
)
def test_saved_model_matches_estimator_predictions(frame, options, name, arguments):
    report = run_command(
        f"fit data.csv --target y --save m.json --residuals r.csv --out c.csv {options}"
    )
    assert name in report.stdout
    assert "site=south" in report.stdout
    model = getattr(huberfit, name)(**arguments).fit(encode_design(frame), frame["y"])
    assert_allclose(pd.read_csv("c.csv")["estimate"], [model.intercept_, *model.coef_], atol=1e-6)
    expected = model.predict(encode_design(frame))
    assert_allclose(pd.read_csv("r.csv")["residual"], frame["y"] - expected, atol=1e-5)
    frame.iloc[:, ::-1].drop(columns="y").rename(columns={"dose": "DOSE"}).to_parquet("new.parquet")
    predicted = parse_output_table(run_command("predict m.json new.parquet"))
    assert predicted["id"].tolist() == frame["id"].tolist()
    assert_allclose(predicted["prediction"], expected, atol=1e-5)


def test_saved_classifier_matches_estimator_probabilities(frame):
    run_command("fit data.csv --target site --features dose,y --method classifier --save m.json")
    model = huberfit.HuberClassifier().fit(X := frame[["dose", "y"]], frame["site"])
    predicted = parse_output_table(run_command("predict m.json data.csv"))
    assert predicted["prediction"].tolist() == model.predict(X).tolist()
    assert_allclose(predicted.filter(like="probability"), model.predict_proba(X), atol=1e-9)


def test_saved_model_predicts_multiple_targets(frame):
    options = "--method low-rank --alpha 0.1 --tau 1 --exclude site"
    run_command(f"fit data.csv --target y,noise {options} --save m.json")
    model = huberfit.LowRankHuberRegressor(0.1, tau=1).fit(frame[["dose"]], frame[["y", "noise"]])
    predicted = parse_output_table(run_command("predict m.json data.csv"))[
        ["prediction_y", "prediction_noise"]
    ]
    assert_allclose(predicted, model.predict(frame[["dose"]]))


def test_fit_handles_missing_values_ids_weights_and_numeric_levels(frame):
    frame = frame.assign(site=frame["site"].map({"east": 1, "north": 2, "south": 3}), w=[1, 2] * 30)
    frame = frame.assign(name=["n" + i for i in frame["id"]], blank=np.nan)
    frame.loc[3, "dose"] = frame.loc[5, "y"] = np.nan
    frame.to_csv("data.csv", index=False)
    result = run_command(
        "fit data.csv --target y --categorical site --weights w --no-intercept --out -"
    )
    for note in (
        "leaving out 2 of 60 rows",
        "line 5",
        "empty column 'blank'",
        "'name' for row names",
    ):
        assert note in result.stderr
    complete_rows = frame.drop(index=[3, 5])
    X = np.column_stack(
        [complete_rows["dose"], pd.get_dummies(complete_rows["site"]), complete_rows["noise"]]
    )
    model = huberfit.AdaptiveHuberRegressor(fit_intercept=False).fit(
        X, complete_rows["y"], complete_rows["w"]
    )
    assert parse_output_table(result)["term"].tolist() == [
        "dose",
        "site=1",
        "site=2",
        "site=3",
        "noise",
    ]
    assert_allclose(parse_output_table(result)["estimate"], model.coef_)


@pytest.mark.usefixtures("frame")
def test_predict_reads_version_1_model():
    Path("new.csv").write_text("site,dose,id\neast,1,a\nsouth,99,=b\nnorth,,c\nnorth,0,d\n")
    Path("m.json").write_bytes(STORED_MODEL_PATH.read_bytes())
    result = run_command("predict m.json new.csv")
    assert result.stdout == "id\tprediction\na\t3\n'=b\t18\nc\tNA\nd\t1.5\n"
    assert "no prediction for 1 of 4 rows" in result.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3"),
        ({"format": "other"}, "not a model file"),
        ({"outputs": [{"name": "y", "intercept": 0, "coefficients": {}}]}, "lacks 'dose'"),
        ({"predictors": [{"name": "dose"}]}, "belong to no predictor"),
        ({"link": "probit"}, "link must be one of"),
    ],
)
@pytest.mark.usefixtures("frame")
def test_predict_rejects_corrupt_model(change, message):
    Path("m.json").write_text(json.dumps(json.loads(STORED_MODEL_PATH.read_text()) | change))
    assert message in run_command("predict m.json data.csv", status=1).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv --target doze", "did you mean 'dose'"),
        ("fit data.csv --target site", "line 2, column 'site': 'south' is not a number"),
        ("fit data.csv --target y --method mm --tau 1", "--method mm has no parameter 'tau'"),
        ("fit data.csv --target y --method lts --sparse", "--sparse cannot be combined with"),
        ("fit data.csv --target y,dose", "takes one target"),
        ("fit data.csv --target y --features y", "cannot also be a feature"),
        ("fit data.csv --target y --weights noise", "column 'noise': a negative weight"),
        ("fit data.csv --target y --save data.csv", "would overwrite"),
        ("predict m.json new.csv", "line 2, column 'site': the model does not know the level 'w'"),
        ("predict new.csv m.json", "not a model file"),
    ],
)
@pytest.mark.usefixtures("frame")
def test_invalid_input_reports_cause(line, message):
    Path("m.json").write_bytes(STORED_MODEL_PATH.read_bytes())
    Path("new.csv").write_text("dose,site\n1,w\n")
    assert message in run_command(line, status=1).stderr


def test_unpenalised_fit_rejects_more_terms_than_rows(frame):
    pd.DataFrame(np.random.default_rng(0).normal(size=(10, 12))).add_prefix("v").to_csv("wide.csv")
    assert "--sparse" in run_command("fit wide.csv --target v0 --save wide.json", status=1).output
    assert not Path("wide.json").exists()
    run_command("fit wide.csv --target v0 --alpha 1")


def test_save_writes_model_to_standard_output(frame):
    model = json.loads(run_command("fit data.csv --target y --save -").stdout)
    model["predictors"][0]["bounds"] = [1]
    Path("model.json").write_text(json.dumps(model))
    assert "'dose' is malformed" in run_command("predict model.json data.csv", status=1).output
