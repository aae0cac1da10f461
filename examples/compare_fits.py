"""OLS, ridge, Huber, RANSAC, Theil-Sen and MM on one feature, with outliers in y and in X."""

import numpy as np
from matplotlib import pyplot

import huberfit

SLOPE = 64.6
MODELS = {
    "OLS": huberfit.AdaptiveHuberRegressor(tau=np.inf),
    "ridge": huberfit.AdaptiveHuberRegressor(tau=np.inf, alpha=0.5),
    "Huber": huberfit.MEstimator(),
    "RANSAC": huberfit.RANSACRegressor(),
    "Theil-Sen": huberfit.TheilSenRegressor(),
    "MM": huberfit.MMRegressor(),
}

figure, panels = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, title, outlier_centre in zip(panels, ["in y", "in X"], [(2, -400), (10, -15)], strict=True):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(500)
    y = SLOPE * x + rng.normal(0, 20, 500)
    x[:25], y[:25] = rng.normal(outlier_centre, (0.75, 20), (25, 2)).T

    ax.plot(x, y, ".", color="0.7", markersize=4)
    ax.set(title=f"5% outliers {title}; the true slope is {SLOPE}", xlabel="x", ylabel="y")
    ax.set_ylim(ax.get_ylim())
    ends = np.array([[x.min()], [x.max()]])
    for (name, model), style in zip(MODELS.items(), ["-", "-", "-", "-", "--", ":"], strict=True):
        model.fit(x[:, None], y)
        ax.plot(ends, model.predict(ends), style, label=f"{name}: {model.coef_[0]:.1f}")
        print(f"outliers {title}, {name}: {model.coef_[0]:.1f}")
    ax.legend(loc="lower left" if title == "in y" else "lower right", fontsize="small", ncols=2)
figure.savefig("compare_fits.png", dpi=80)
