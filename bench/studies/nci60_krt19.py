"""Predict the KRT19 protein of the NCI-60 cell lines from all 22,283 probes."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from bench import wide_data
from huberfit import HuberLassoCV


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.studies.nci60_krt19", description=__doc__
    )
    parser.add_argument("directory", type=Path, help="the directory nci60, or its parent")
    directory = parser.parse_args().directory
    directory = directory / "nci60" if (directory / "nci60").is_dir() else directory
    probes, y = wide_data.load_nci60(directory)
    symbols = pd.read_csv(directory / "gene_info.tsv.gz", sep="\t", index_col=0)["Symbol"]

    model = HuberLassoCV().fit(probes, y)
    table = pd.DataFrame({"gene": symbols[probes.columns], "coef": model.coef_})
    table["per s.d."] = model.coef_ * probes.std(ddof=0)
    table = table[table["coef"] != 0].sort_values("per s.d.", key=abs, ascending=False)
    print(f"tau = {model.tau_:.3g}, alpha = {model.alpha_:.3g}, {len(table)} probes selected")
    print(table.to_string(float_format="{:.3f}".format, na_rep="?"))

    print("\nLeave-one-out mean absolute error (standard error)")
    X = np.ascontiguousarray(probes)
    for name, estimator in [
        ("HuberLassoCV", HuberLassoCV()),
        ("ordinary lasso", HuberLassoCV(tau=np.inf, patience=100)),
        ("median", DummyRegressor(strategy="median")),
    ]:
        errors = np.abs(y - cross_val_predict(estimator, X, y, cv=LeaveOneOut()))
        print(f"{name:16}{errors.mean():.2f} ({errors.std(ddof=1) / np.sqrt(len(y)):.2f})")


if __name__ == "__main__":
    main()
