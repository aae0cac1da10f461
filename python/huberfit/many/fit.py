"""fit_many and its result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from huberfit._linear.contrasts import parse_hypothesis
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.extras import require_extra
from huberfit._utils.fdr import benjamini_hochberg
from huberfit._utils.validation import check_flag
from huberfit.many.batch import Batch, BatchFits
from huberfit.many.inputs import check_design, check_responses, get_column_names
from huberfit.many.wald import compute_wald_tests

_PER_RESPONSE_FIELDS = [
    "statistic",
    "pvalue",
    "qvalue",
    "neg_log10_p",
    "tau",
    "scale",
    "clipped",
    "n_used",
    "status",
]


@dataclass(frozen=True, repr=False)
class ManyFits:
    """The result of `fit_many`, with a row for each response.

    Attributes
    ----------
    coef, se : ndarray of shape (responses, features)
        Slopes and Huber's H1 standard errors. The p-value is not that of their ratio.
    intercept, intercept_se : ndarray of shape (responses,)
    effect, effect_se : ndarray of shape (responses, tested)
        The same for each tested column or contrast.
    statistic : ndarray
        t for one tested column or contrast, and F for several.
    pvalue, qvalue, neg_log10_p : ndarray
        The Wald test, its Benjamini-Hochberg adjustment, and a form that does not underflow.
        NaN without a test, and unless the status is one of the first three below.
    tau, scale, clipped : ndarray
        The threshold, median|r|/0.6745 and the fraction of residuals beyond the threshold.
    n_used : ndarray
        Samples that are not missing.
    status : ndarray of str
        "ok"; "aliased" (missing values leave some coefficients undetermined, and those are NaN);
        "least_squares" (too few residual degrees of freedom for the rule, so tau is infinite);
        "untestable" (a tested coefficient is undetermined); "not_converged"; "collapsed" (the
        residual scale is zero, as when most values are zero); "too_few_samples"; "not_finite".
    feature_names, response_names : list
        The columns of X and Y, if they are data frames.
    """

    coef: Floats
    se: Floats
    intercept: Floats
    intercept_se: Floats
    effect: Floats
    effect_se: Floats
    statistic: Floats
    pvalue: Floats
    qvalue: Floats
    neg_log10_p: Floats
    tau: Floats
    scale: Floats
    clipped: Floats
    n_used: NDArray[np.int32]
    status: NDArray[np.str_]
    feature_names: list[Any]
    response_names: list[Any] | None

    def __repr__(self) -> str:
        counts = zip(*np.unique(self.status, return_counts=True), strict=True)
        statuses = "".join(f", {count} {status}" for status, count in counts)
        return f"<ManyFits: {len(self.coef)} responses × {self.coef.shape[1]} features{statuses}>"

    def to_frame(self) -> Any:
        """A pandas data frame with a row per response, and coef_NAME and se_NAME per feature."""
        with require_extra("tables"):
            import pandas as pd

        columns = [("intercept", self.intercept), ("intercept_se", self.intercept_se)]
        for name, coef, se in zip(self.feature_names, self.coef.T, self.se.T, strict=True):
            columns += [(f"coef_{name}", coef), (f"se_{name}", se)]
        if self.effect.shape[1] == 1:
            columns += [("effect", self.effect[:, 0]), ("effect_se", self.effect_se[:, 0])]
        columns += [(name, getattr(self, name)) for name in _PER_RESPONSE_FIELDS]
        names, values = zip(*columns, strict=True)
        frame = pd.DataFrame(dict(enumerate(values)), index=self.response_names)
        return frame.set_axis(names, axis=1)


def fit_many(
    X: MatrixLike,
    Y: MatrixLike,
    *,
    test: int | str | list[int] | list[str] | None = None,
    contrast: ArrayLike | dict[str, float] | None = None,
    tau: str | ArrayLike = "mad",
    precision_weights: MatrixLike | None = None,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
    client: Any = None,
) -> ManyFits:
    """Huber regression of every column of Y on the same X, with a Wald test.

    A response that cannot be fitted gets a status and no p-value; it never affects the others. The
    test allows for unequal variances, and no p-value depends on another response.

    Parameters
    ----------
    X : array or data frame of shape (samples, features)
    Y : array, data frame or sparse matrix of shape (samples, responses)
        NaN is missing. If X and Y are both pandas objects, their rows are matched by label.
    test : int, str or list, optional
        Columns of X, by index or name, to test jointly against zero.
    contrast : array of shape (features,) or (contrasts, features), or dict, optional
        Test that these combinations of the slopes are zero. A dict gives weights by column name.
        With one more weight than there are features, the first is the intercept's.
    tau : "mad", "tuning-free", float or array of shape (responses,)
        Each response's threshold. "mad" is 1.345 robust standard deviations. The test raises a
        threshold that is too small for it; inf gives least squares and its exact t and F tests.
    precision_weights : array of Y's shape, or of shape (samples,), optional
        Inverse variances. Each row is scaled by √w; a weight of 0 leaves the value out.
    fit_intercept : bool
    n_jobs : int, optional
        Threads; -1 is every core. The result does not depend on it.
    client : dask.distributed.Client, optional
        Fit chunks of responses on this cluster, with the same result.

    Returns
    -------
    ManyFits

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, Y = rng.normal(size=(40, 2)), rng.standard_t(3, size=(40, 1000))
    >>> Y[:, :5] += 3 * X[:, :1]
    >>> np.flatnonzero(fit_many(X, Y, test=0).qvalue < 0.01)
    array([0, 1, 2, 3, 4])
    """
    design = check_design(X)
    responses = check_responses(X, Y, tau, precision_weights)
    feature_count, fit_intercept = design.shape[1], check_flag("fit_intercept", fit_intercept)
    names = get_column_names(X) or [f"x{column}" for column in range(feature_count)]
    hypothesis = parse_hypothesis(test, contrast, names, fit_intercept)
    hypotheses = [] if hypothesis is None else [hypothesis]

    coef_count = feature_count + fit_intercept
    batch = Batch(design, fit_intercept, np.vstack([np.eye(coef_count), *hypotheses]), hypotheses)
    batch.check_rank(names)
    fits = batch.fit_responses(responses, n_jobs, client)

    statistic, log_p = np.full((2, len(responses)), np.nan)
    if hypotheses:
        statistic, log_p = _test_responses(fits, len(hypotheses[0]), responses.is_least_squares)
    intercept, coef = _split_intercept(fits.estimates[:, :coef_count], fit_intercept)
    intercept_se, se = _split_intercept(fits.standard_errors[:, :coef_count], fit_intercept)
    return ManyFits(
        coef=coef,
        se=se,
        intercept=intercept,
        intercept_se=intercept_se,
        effect=fits.estimates[:, coef_count:],
        effect_se=fits.standard_errors[:, coef_count:],
        statistic=statistic,
        pvalue=np.exp(log_p),
        qvalue=benjamini_hochberg(np.exp(log_p)),
        neg_log10_p=np.abs(log_p) / np.log(10),
        status=fits.status,
        feature_names=names,
        response_names=get_column_names(Y),
        **fits.copy_fields("tau", "scale", "clipped", "n_used"),
    )


def _split_intercept(values: Floats, fit_intercept: bool) -> tuple[Floats, Floats]:
    return (values[:, 0], values[:, 1:]) if fit_intercept else (np.zeros(len(values)), values)


def _test_responses(
    fits: BatchFits, contrast_count: int, is_least_squares: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Return the statistic and log p-value of Student's test or Welch's, whichever p is larger."""
    statistics = fits.statistics[:, 0].copy()
    # Unequal variances and clipping both make a response's own variance estimate less precise.
    statistics["sandwich_df"] /= np.maximum(statistics["tail_ratio"], 1)
    sandwich_weights = np.outer([0, 1], ~is_least_squares).astype(float)
    tests = compute_wald_tests(statistics, contrast_count, fits.residual_df, sandwich_weights)
    is_welch = tests.log_p[1] > tests.log_p[0]
    return np.where(is_welch, *tests.statistic[::-1]), np.where(is_welch, *tests.log_p[::-1])
