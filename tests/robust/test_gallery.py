"""Each script of the gallery runs, and its output supports the claims of docs/gallery.md."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)

    def run_script(name):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert (tmp_path / f"{name}.png").exists()
        return capsys.readouterr().out

    yield run_script
    pyplot.close("all")


def parse_numbers(pattern, text):
    return [float(number) for number in re.findall(pattern, text)]


def test_leverage_points_bias_only_convex_fits(run_example):
    ols, ridge, huber, *resistant = parse_numbers(r"in X, .*: (\S+)", run_example("compare_fits"))
    assert ridge < ols < huber < 50 < min(resistant)


def test_huber_error_is_near_oracle_under_sign_flips(run_example):
    errors = re.search(r"10 features, q = 0.1: .*\[(.*)\]", run_example("sign_flips"))[1]
    ols, huber, oracle = parse_numbers(r"\S+", errors)
    assert oracle < huber < 2 * oracle < ols
    assert ols == pytest.approx(2 * 0.1, rel=0.25)  # OLS tends to (1 − 2q)·β


def test_filter_lowers_error_only_for_adversarial_rows(run_example):
    output = run_example("filter_covariates")
    ols, huber, filtered = parse_numbers(r"adversarial.*median (\S+),", output)
    assert filtered < huber < ols
    ols, huber, filtered = parse_numbers(r"heavy tails.*median (\S+),", output)
    assert huber < filtered < ols


def test_outlier_map_labels_all_bad_leverage_points(run_example):
    run_example("outlier_map")
    assert "bad leverage point (12)" in pyplot.gcf().axes[1].get_legend_handles_labels()[1]
