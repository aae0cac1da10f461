import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier
from sklearn.utils.estimator_checks import check_estimator

from bench.baselines.optimality import compute_kkt_violations
from bench.documents import simulate_word_counts
from huberfit import HuberClassifier

L1_RATIOS = [0.0, 0.5, 1.0]


def simulate_classes(rows=120, features=5, classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    y = (X[:, :classes] + 0.3 * rng.normal(size=(rows, classes))).argmax(axis=1)
    y[:4] = (y[:4] + 1) % classes
    X[:4] *= 3
    return X, y


@pytest.mark.parametrize("l1_ratio", L1_RATIOS)
@pytest.mark.parametrize(("shape", "standardize"), [((120, 5), False), ((20, 50), True)])
def test_matches_a_convex_solver(l1_ratio, shape, standardize):
    X, y = simulate_classes(*shape)
    X = X * np.linspace(1, 3, shape[1]) + 1
    weights = np.linspace(0.5, 2, len(y))
    scales = np.sqrt(np.diag(np.cov(X.T, aweights=weights, ddof=0))) if standardize else 1
    beta, b = cp.Variable(shape[1]), cp.Variable()
    losses = cp.huber(cp.pos(1 - cp.multiply(2 * y - 1, X / scales @ beta + b)), 2)
    penalty = l1_ratio * cp.norm1(beta) + (1 - l1_ratio) * cp.sum_squares(beta) / 2
    cp.Problem(cp.Minimize(weights @ losses / weights.sum() + 0.05 * penalty)).solve(cp.CLARABEL)
    model = HuberClassifier(0.05, l1_ratio=l1_ratio, standardize=standardize).fit(X, y, weights)
    assert_allclose(model.coef_[0], beta.value / scales, atol=2e-4)
    assert_allclose(model.intercept_[0], b.value, atol=1e-3)


def simulate_documents(rows, words):
    X = simulate_word_counts(rows, words, 15)
    scores = X @ np.random.default_rng(1).normal(size=words)
    return X, (scores > np.quantile(scores, 0.7)) ^ (np.arange(rows) % 20 == 0)


@pytest.mark.parametrize("l1_ratio", L1_RATIOS)
@pytest.mark.parametrize("shape", [(300, 2000), (2500, 200)])
@pytest.mark.parametrize("intercept", [True, False])
def test_fits_on_many_sparse_columns_are_optimal(l1_ratio, shape, intercept):
    X, y = simulate_documents(*shape)
    weights = np.arange(len(y)) % 3
    model = HuberClassifier(3e-3, l1_ratio=l1_ratio, standardize=False, fit_intercept=intercept)
    coef, signs = model.fit(X, y, weights).coef_[0], 2 * y - 1
    scores = 2 * signs * np.clip(1 - signs * model.decision_function(X), 0, 2) * weights
    negative_gradients = X.T @ scores / weights.sum() - 3e-3 * (1 - l1_ratio) * coef
    assert compute_kkt_violations(negative_gradients, coef, 3e-3 * l1_ratio).max() < 1e-7
    assert abs(scores.mean() if intercept else model.intercept_[0]) < 1e-7


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("duplicate_count", [0, 2])
def test_sparse_fit_matches_dense_fit(l1_ratio, duplicate_count):
    """Nearly equal columns stall dual ascent, so the solver falls back to Newton's method."""
    X, y = simulate_documents(600, 160)
    rng = np.random.default_rng(2)
    collinear_columns = rng.normal(size=(600, 1)) + 1e-2 * (
        rng.normal(size=(600, duplicate_count)) + y[:, None] * [0, 1][:duplicate_count]
    )
    X = sparse.hstack(
        [X, collinear_columns, 1e9 + rng.normal(size=(600, 1)), np.full((600, 1), 7)], "csc"
    )
    model, dense = (HuberClassifier(l1_ratio=l1_ratio).fit(x, y) for x in (X, X.toarray()))
    assert_allclose(model.decision_function(X), dense.decision_function(X), atol=1e-4)


def test_a_nearly_square_ridge_is_optimal():
    X, y = simulate_classes(260, 200)
    model = HuberClassifier(standardize=False).fit(X, y)
    signs = 2 * y - 1
    scores = 2 * signs * np.clip(1 - signs * model.decision_function(X), 0, 2)
    assert_allclose(X.T @ scores / 260, 1e-4 * model.coef_[0], atol=1e-11)
    assert abs(scores.mean()) < 1e-11


@pytest.mark.parametrize("rows", [12, 40])
def test_sparse_classes_are_separated_without_a_penalty(rows):
    X, y = simulate_documents(rows, 300)
    assert HuberClassifier(0, standardize=False).fit(X, y).score(X, y) == 1


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not HuberClassifier(max_iter=3).fit(*simulate_documents(300, 2000)).converged_


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_match_sgd_classifier(classes):
    X, y = simulate_classes(classes=classes)
    labels = np.array(["c", "a", "b"])[y]
    model = HuberClassifier(0.1, standardize=False, n_jobs=2).fit(X, labels)
    reference = SGDClassifier("modified_huber", alpha=0.1, tol=None, max_iter=3000, random_state=0)
    assert_allclose(model.predict_proba(X), reference.fit(X, labels).predict_proba(X), atol=0.02)
    assert_array_equal(model.classes_, reference.classes_)


def test_constant_features_predict_class_frequencies():
    model = HuberClassifier().fit(np.full((10, 1), 7.0), np.arange(10) < 3)
    assert_allclose(model.predict_proba([[7]]), [[0.7, 0.3]])
    balanced = HuberClassifier(class_weight="balanced").fit(np.ones((10, 1)), np.arange(10) < 3)
    assert_allclose(balanced.predict_proba([[1]]), [[0.5, 0.5]])


@pytest.mark.parametrize("l1_ratio", L1_RATIOS)
def test_scores_are_invariant_to_scale_offset_layout_and_repeats(l1_ratio):
    X, y = simulate_classes()
    X[np.abs(X) < 0.5] = 0

    def compute_scores(values, labels=y, weights=None, test_values=None):
        model = HuberClassifier(0.01, l1_ratio=l1_ratio).fit(values, labels, weights)
        return model.decision_function(values if test_values is None else test_values)

    for equivalent in (
        X * np.logspace(-12, 12, 5),
        X + np.array([1e9, 0, 0, 0, 0]),
        np.asfortranarray(X),
        np.column_stack([X, np.full(len(X), 7.0)]),
        sparse.csr_array(X),
        sparse.csc_matrix(X),
    ):
        assert_allclose(compute_scores(equivalent), compute_scores(X), atol=1e-5)
    counts = np.arange(len(y)) % 4
    repeated = compute_scores(X.repeat(counts, axis=0), y.repeat(counts), test_values=X)
    assert_allclose(compute_scores(X, y, counts), repeated, atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_correctly_classified_outlier_does_not_change_fit(container):
    X, y = simulate_classes()
    expected = HuberClassifier().fit(X, y).coef_
    X[10] = 1e6 * expected * (2 * y[10] - 1)
    assert_allclose(HuberClassifier().fit(container(X), y).coef_, expected, atol=0.05)


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (1e-8, 0), (1e-4, 0), (1e-4, 1)])
def test_separable_classes_are_classified_exactly(alpha, l1_ratio):
    X, _ = simulate_classes()
    y = X[:, 0] > X[:, 1]
    assert HuberClassifier(alpha, l1_ratio=l1_ratio).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_estimator_passes_scikit_learn_checks(l1_ratio):
    check_estimator(HuberClassifier(0.01, l1_ratio=l1_ratio, tol=1e-10), on_skip=None)


def test_too_many_classes_is_an_error_that_states_the_limit():
    with pytest.raises(ValueError, match=r"50,000 classes.*at most 5,000"):
        HuberClassifier().fit(np.ones((50_000, 1)), np.arange(50_000))
