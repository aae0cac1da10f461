"""Model files and pickles that earlier releases wrote load, and return the same values."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from huberfit.cli import main
from stored.write_fixtures import QUERIES

DIRECTORY = Path(__file__).parent


def parametrize_paths(pattern):
    paths = sorted(DIRECTORY.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parents[1].name}-{p.stem}")


@parametrize_paths("*/models/*.json")
def test_model_file_gives_stored_predictions(path, tmp_path):
    output = tmp_path / "predictions.tsv"
    arguments = ["predict", str(path), str(path.with_name("table.tsv")), "--out", str(output)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    expected = pd.read_table(path.with_suffix(".tsv"))
    pd.testing.assert_frame_equal(pd.read_table(output), expected, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@parametrize_paths("*/pickles/*.pickle")
def test_pickle_gives_stored_values(path):
    loaded = pickle.loads(path.read_bytes())
    expected = json.loads(path.with_suffix(".json").read_text())
    X = pd.read_table(path.parents[1] / "models" / "table.tsv").to_numpy()[:5, :3].astype(float)
    assert repr(loaded)
    for name, value in expected["attributes"].items():
        assert_allclose(np.asarray(getattr(loaded, name), dtype=float), value, err_msg=name)
    for name, value in expected["queries"].items():
        actual = np.asarray(QUERIES[name](loaded, X), dtype=float)
        assert_allclose(actual, value, rtol=1e-7, atol=1e-12, err_msg=name)
