"""Outlier maps of a Huber fit, which bad leverage points bias, and of an MM fit."""

from matplotlib import pyplot

from huberfit import MEstimator, MMRegressor, plot
from huberfit.datasets import make_regression

X, y, slopes = make_regression(150, 3, errors="normal")
X[:12, 0] += 8  # bad leverage points
X[12:16, 0] += 11  # good ones, which follow the model
y[12:16] += 11 * slopes[0]
y[16:20] += 8  # outliers in y alone

figure, panels = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, model in zip(panels, [MEstimator(), MMRegressor()], strict=True):
    plot.diagnostics(model.fit(X, y), X, y, ax=ax).set_title(type(model).__name__)
figure.savefig("outlier_map.png", dpi=80)
