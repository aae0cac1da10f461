"""The classifier: labels, class weights, one-versus-rest fits and probabilities."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from huberfit._linear.base import compute_linear_predictor, warn_unless_converged
from huberfit._parallel.threads import parallel_map
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.estimator_input import check_fit_input, check_predict_input
from huberfit._utils.validation import check_count, check_number, require_finite
from huberfit.classifier.binary import BinaryProblem

MAX_CLASSES = 5000  # time and memory are proportional to rows × classes


class HuberClassifier(ClassifierMixin, BaseEstimator):
    """A linear classifier that is robust to a few mislabelled rows, with probabilities.

    Minimises Σ w·L(t·f)/Σw + alpha·(l1_ratio·‖β‖₁ + (1 − l1_ratio)·‖β‖²/2), where t = ±1 and
    L(z) is 0 above 1, (1 − z)² down to −1, and −4z below. Each of three or more classes is
    fitted against the rest, up to 5,000 classes.

    With `standardize=False` this is the optimum that scikit-learn's
    `SGDClassifier(loss="modified_huber", penalty="elasticnet")` approaches.

    Parameters
    ----------
    alpha : float
    l1_ratio : float
    standardize : bool
        Penalise the coefficients of standardised columns, so that no unit of X matters. Where
        outliers inflate a column's standard deviation tenfold, they are clipped to compute it.
    class_weight : dict, "balanced" or None
    fit_intercept : bool
    tol : float
    max_iter : int
    n_jobs : int or None
        Threads, for the classes.

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray of shape (1, features) for two classes, else (classes, features)
    intercept_ : ndarray
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = HuberClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[1.5], [9]]).round(2)
    array([[0.5, 0.5],
           [0. , 1. ]])
    """

    def __init__(
        self,
        alpha: float = 1e-4,
        *,
        l1_ratio: float = 0.0,
        standardize: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-7,
        max_iter: int = 100_000,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model; `sample_weight` counts repeats of each row."""
        check_number("alpha", self.alpha)
        check_number("l1_ratio", self.l1_ratio, 0, 1, ends="[]")
        check_number("tol", self.tol, ends="()")
        check_count("max_iter", self.max_iter)
        classes, codes = _encode_labels(y)
        X, _, weights = check_fit_input(self, X, codes.astype(float), sample_weight)
        weights = self._apply_class_weights(classes, codes, weights)
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise ValueError("y has only one class among the rows with weight; two are needed")

        problem = BinaryProblem(X, weights, self.fit_intercept, self.standardize)
        fit_binary = problem.make_solver(self.alpha, self.l1_ratio, self.tol, self.max_iter)
        positives = [1] if len(classes) == 2 else range(len(classes))
        fits = parallel_map(lambda k: fit_binary(2.0 * (codes == k) - 1), positives, self.n_jobs)
        self.classes_ = classes
        self.coef_ = np.array([fit.coef for fit in fits])
        self.intercept_ = np.array([fit.intercept for fit in fits])
        self.n_iter_ = max(1, *(fit.iterations for fit in fits))
        self.converged_ = all(fit.converged for fit in fits)
        warn_unless_converged(self.converged_, "HuberClassifier", "raise alpha or max_iter")
        return self

    def decision_function(self, X: MatrixLike) -> Floats:
        """The score f of each class, or of the second if there are two."""
        X = check_predict_input(self, X, finite=False)
        coef = self.coef_[0] if len(self.coef_) == 1 else self.coef_.T
        return compute_linear_predictor(X, coef, self.intercept_)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The class with the highest score."""
        scores = self.decision_function(X)
        class_indices = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def predict_proba(self, X: MatrixLike) -> Floats:
        """(clip(f, −1, 1) + 1)/2, scaled to sum to 1 over the classes; uniform where all are 0."""
        return compute_probabilities(self.decision_function(X))

    def _apply_class_weights(
        self, classes: NDArray[Any], codes: NDArray[np.intp], weights: Floats | None
    ) -> Floats | None:
        if self.class_weight is None:
            return weights
        if self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            factors = 1 / np.where(totals > 0, totals, 1)
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
            for factor in factors:
                check_number("each class_weight", factor)
        return np.asarray(factors[codes] * (1 if weights is None else weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def compute_probabilities(scores: Floats) -> Floats:
    """A column for each class, from the scores of `decision_function`."""
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    unnormalised = np.clip(scores, -1, 1) + 1
    unnormalised[~unnormalised.any(axis=1)] = 1
    return np.asarray(unnormalised / unnormalised.sum(axis=1, keepdims=True))


def _encode_labels(y: ArrayLike) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted classes, and each row's index among them."""
    labels = y if isinstance(y, np.ndarray) and y.ndim == 1 else column_or_1d(y, warn=True)
    if labels.dtype.kind == "f":
        require_finite(labels, "y")
    if labels.dtype.kind not in "biuU":
        check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and HuberClassifier fits at most {MAX_CLASSES:,}. "
            "Check that y is not an ID or a continuous response, or merge rare classes"
        )
    return classes, np.searchsorted(classes, labels)
