"""Every kind of design gives the products of the matrix that it represents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from huberfit._core.design import RowScaledDesign
from huberfit._utils.arrays import as_design


@pytest.mark.parametrize(
    "shape", [(1, 1), (9, 1), (7, 3), (2, 9), (30, 16), (50, 17), (99, 40), (8200, 6), (8200, 33)]
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize("store", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array])
def test_products_match_numpy(store, scaled, intercept, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.6)
    X[:, 0] += 100
    design = as_design(store(X), intercept)
    matrix = (np.column_stack([np.ones(len(X)), X]) if intercept else X) - design.centre
    if scaled:
        factors = rng.normal(size=len(X))
        design, matrix = RowScaledDesign(design, factors), factors[:, None] * matrix

    coef, v = rng.normal(size=design.cols), rng.normal(size=design.rows)
    weights, basis = v * (v < 0.5), rng.normal(size=(design.cols, 2))
    rows = rng.integers(0, len(X), 5)
    gram = matrix.T @ (weights[:, None] * matrix)
    close = {"rtol": 1e-10, "atol": 1e-8}
    assert_allclose(design.multiply(coef), matrix @ coef, **close)
    assert_allclose(design.multiply_transposed(v), matrix.T @ v, **close)
    assert_allclose(design.copy_rows(rows), matrix[rows], **close)
    assert_allclose(design.compute_gram(), matrix.T @ matrix, **close)
    assert_allclose(design.compute_gram(weights), gram, **close)
    assert_allclose(design.compute_gram(weights, basis), basis.T @ gram @ basis, **close)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("store", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array])
def test_standardisation_matches_numpy(store, intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 4)) * (rng.random((50, 4)) < 0.6)
    X[:, 0] += 1e6
    X[:, 1] = 3.7
    weights = rng.integers(0, 3, 50).astype(float)
    design = as_design(store(X), intercept, weights)
    means, scales = design.compute_standardisation(weights)
    expected_means = np.average(X, axis=0, weights=weights) * intercept
    expected_scales = np.sqrt(np.average((X - expected_means) ** 2, axis=0, weights=weights))
    assert_allclose((design.centre + means)[-4:], expected_means, atol=1e-12)
    assert_allclose(scales[-4:], expected_scales, atol=1e-12)


def test_centre_ignores_outliers_and_rows_of_weight_zero():
    X = np.full((40, 1), 3.7)
    X[:30], X[35] = 1e300, -1e300
    assert as_design(X, True, 1.0 * (np.arange(40) >= 30)).centre[1] == 3.7


def test_sparse_indices_outside_the_shape_are_rejected():
    X = sparse.csr_array(np.eye(3))
    X.indices[2] = 3
    with pytest.raises(ValueError, match="outside its shape"):
        as_design(X, True)


def test_as_design_rejects_string_intercept():
    with pytest.raises(TypeError):
        as_design(np.eye(3), "no")
