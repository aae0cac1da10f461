"""Write what users can store with the installed release, with the values that it returns.

    python tests/stored/write_fixtures.py tests/stored/VERSION

Run once per release. Every later version must load these files and return the same values.
"""

import json
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import huberfit

METHODS = [
    *["huber", "ols", "lasso", "elastic-net", "m", "lts", "s", "mm", "ransac", "theil-sen"],
    *["generalized", "low-rank", "classifier"],
]
QUERIES = {
    "predict": lambda model, X: model.predict(X),
    "predict_proba": lambda model, X: model.predict_proba(X),
    "conf_int": lambda model, X: model.conf_int(),
    "conf_int_h1": lambda model, X: model.conf_int(0.9, "H1"),
    "cov_params": lambda model, X: model.cov_params(),
    "mean_interval": lambda model, X: model.mean_interval(X),
    "wald_test": lambda model, X: model.wald_test(np.eye(4)[1:3]).pvalue,
    "summary": lambda model, X: model.summary().to_frame(),
    "goodness_of_fit": lambda model, X: list(model.goodness_of_fit()),
    "leverage": lambda model, X: model.leverage_.transform(np.asarray(X)),
    "to_frame": lambda model, X: model.to_frame().select_dtypes("number"),
}


def get_public_values(stored):
    """The numeric public attributes of an estimator or a result."""
    fields = stored._asdict() if hasattr(stored, "_asdict") else vars(stored)
    return {
        name: np.asarray(value, dtype=float).tolist()
        for name, value in fields.items()
        if name[0] != "_" and isinstance(value, int | float | np.ndarray | np.number)
        if np.asarray(value).dtype.kind in "biuf"
    }


def run_queries(stored, X):
    """The results of the queries that this object supports."""
    results = {}
    for name, query in QUERIES.items():
        try:
            results[name] = np.asarray(query(stored, X), dtype=float).tolist()
        except AttributeError, TypeError, ValueError:
            continue
    return results


def simulate_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 3)).round(3), columns=["a", "b", "c"])
    table["group"] = rng.choice(["u", "v", "w"], 40)
    table["y"] = (1 + 2 * table["a"] - table["b"] + rng.standard_t(2, 40)).round(3)
    table["z"] = (table["y"] / 2 + rng.normal(size=40)).round(3)
    table["label"] = np.where(table["y"] > 1, "high", "low")
    return table


def fit_objects(table):
    from huberfit.distributed import DistributedHuberRegressor

    frame, y = table[["a", "b", "c"]], table["y"].to_numpy()
    X, Y, weights = frame.to_numpy(), table[["y", "z"]].to_numpy(), np.arange(40) % 3 + 1
    adaptive, kernel = huberfit.AdaptiveHuberRegressor, huberfit.KernelHuberRegressor
    names = [name for name in huberfit.__all__ if name[0].isupper() and "Classifier" not in name]
    estimators = {name: getattr(huberfit, name)().fit(X, y) for name in names}
    partitions = np.array_split(X, 2), np.array_split(y, 2)
    return estimators | {
        "HuberClassifier": huberfit.HuberClassifier().fit(X, table["label"]),
        "DistributedHuberRegressor": DistributedHuberRegressor().fit(*partitions),
        "distributed_surrogate": DistributedHuberRegressor(method="surrogate").fit(*partitions),
        "adaptive_frame": adaptive().fit(frame, y),
        "adaptive_skewed": adaptive().fit(X, np.exp(y / 3)),
        "adaptive_two_step": adaptive(tau="two-step").fit(X, y),
        "adaptive_weighted": adaptive(tau="mad").fit(X, y, sample_weight=weights),
        "adaptive_precision": adaptive().fit(X, y, precision_weights=weights),
        "adaptive_ridge": adaptive(alpha=0.1).fit(X, y),
        "adaptive_leverage": adaptive(leverage="filter").fit(X, y),
        "lasso_mcp": huberfit.HuberLasso(penalty="mcp", leverage="truncate").fit(X, y),
        "m_bisquare": huberfit.MEstimator(loss="bisquare").fit(X, y),
        "kernel_features": kernel(n_components=10).fit(X, y),
        "kernel_polynomial": kernel(kernel="poly").fit(X, y),
        "generalized_log": huberfit.GeneralizedHuberRegressor(link="log").fit(X, np.exp(y / 9)),
        "low_rank_two": huberfit.LowRankHuberRegressor().fit(X, Y),
        "result_path": huberfit.huber_path(X, y, tau=2.0, alphas=5),
        "result_many": huberfit.fit_many(X, Y, test=0),
        "result_summary": estimators["AdaptiveHuberRegressor"].summary(),
        "result_wald": estimators["AdaptiveHuberRegressor"].wald_test(np.eye(4)[1:3]),
        "result_bootstrap": estimators["AdaptiveHuberRegressor"].bootstrap(20),
        "result_goodness": estimators["MMRegressor"].goodness_of_fit(),
        "result_diagnostics": estimators["MMRegressor"].diagnostics(X, y),
        "result_rho": estimators["MMRegressor"].rho_test(X, y, [1]),
    }


def write_model_files(directory):
    targets = {"low-rank": "y,z", "classifier": "label"}
    for method in METHODS:
        fit = f"fit table.tsv --method {method} --target {targets.get(method, 'y')}"
        fit += f" --features a,b,c,group --save {method}.json"
        for arguments in fit, f"predict {method}.json table.tsv --out {method}.tsv":
            command = [sys.executable, "-m", "huberfit", *arguments.split()]
            subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)


def main(output_directory):
    table = simulate_table()
    for name in "models", "pickles":
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    table.to_csv(output_directory / "models" / "table.tsv", sep="\t", index=False)
    write_model_files(output_directory / "models")
    X = table[["a", "b", "c"]].to_numpy()[:5]
    for name, stored in fit_objects(table).items():
        path = output_directory / "pickles" / f"{name}.pickle"
        path.write_bytes(pickle.dumps(stored))
        loaded = pickle.loads(path.read_bytes())
        expected = {"attributes": get_public_values(loaded), "queries": run_queries(loaded, X)}
        path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]))
