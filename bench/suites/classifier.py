"""The classifier against stochastic gradient descent on the same objective."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler

from bench.documents import simulate_word_counts
from bench.harness import Case
from bench.suites.models import simulate_correlated_design, wrap_estimator
from huberfit import HuberClassifier


def make_classifier_case(name, X, classes=2, l1_ratio=0.0, noise=0.5, standardize=False):
    """With `standardize`, SGD is given the standardised columns."""
    rng = np.random.default_rng(1)
    scores = X @ rng.normal(size=(X.shape[1], classes))
    y = (scores + noise * scores.std() * rng.normal(size=scores.shape)).argmax(axis=1)
    scaler = StandardScaler(with_mean=False, with_std=standardize).fit(X)

    def compute_objective(model):
        is_huberfit = isinstance(model, HuberClassifier)
        coef = model.coef_ * scaler.scale_ if is_huberfit and standardize else model.coef_
        signs = 2 * (y[:, None] == model.classes_[-len(coef) :]) - 1
        margins = signs * (scaler.transform(X) @ coef.T + model.intercept_)
        losses = np.where(margins < -1, -4 * margins, np.maximum(1 - margins, 0) ** 2)
        penalty = l1_ratio * np.abs(coef) + (1 - l1_ratio) * coef**2 / 2
        return losses.mean(axis=0).sum() + 1e-4 * penalty.sum()

    penalty = "elasticnet" if l1_ratio else "l2"
    rival = SGDClassifier("modified_huber", penalty=penalty, l1_ratio=l1_ratio, random_state=0)
    subject = HuberClassifier(l1_ratio=l1_ratio, standardize=standardize)
    return Case(
        f"classifier, {X.shape[0]:,} × {X.shape[1]:,}{name}",
        wrap_estimator("huberfit", subject, X, y),
        [wrap_estimator("SGDClassifier", rival, scaler.transform(X), y, target=2)],
        compute_objective,
        "objective",
    )


def generate_cases(data_directory):
    rng = np.random.default_rng(0)
    yield make_classifier_case("", simulate_correlated_design(rng, 100_000, 50, 0))
    yield make_classifier_case(
        ", elastic net", simulate_correlated_design(rng, 100_000, 50, 0), l1_ratio=0.5
    )
    yield make_classifier_case(
        ", 5 classes, correlation 0.95", simulate_correlated_design(rng, 20_000, 30, 0.95), 5
    )
    yield make_classifier_case(
        ", separable", simulate_correlated_design(rng, 20_000, 30, 0), noise=0
    )
    yield make_classifier_case("", simulate_correlated_design(rng, 500, 10, 0.5))
    yield make_classifier_case("", simulate_correlated_design(rng, 200, 5000, 0.5))
    sparse_design = sparse.csr_matrix(sparse.random(10_000, 20_000, 0.002, random_state=rng)) / 4
    yield make_classifier_case(", sparse", sparse_design)
    yield make_classifier_case(", sparse, elastic net", sparse_design, l1_ratio=0.5)
    yield make_classifier_case("", simulate_correlated_design(rng, 500, 400, 0.5))
    yield make_classifier_case("", simulate_correlated_design(rng, 3000, 1500, 0.5))
    tfidf_design = (
        TfidfTransformer()
        .fit_transform(simulate_word_counts(8000, 40_000, 80, seed=1))
        .sorted_indices()
    )
    yield make_classifier_case(", tf-idf, 5 classes", tfidf_design, 5)
    yield make_classifier_case(", tf-idf, standardised", tfidf_design, standardize=True)
    tfidf_design = TfidfTransformer().fit_transform(
        simulate_word_counts(100_000, 100_000, 50, seed=2)
    )
    yield make_classifier_case(", tf-idf", tfidf_design)
    yield make_classifier_case(", tf-idf, elastic net", tfidf_design, l1_ratio=0.15)
