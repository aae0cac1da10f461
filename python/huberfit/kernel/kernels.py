"""Kernel matrices, computed in blocks of rows that stay in cache and can be interrupted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels

from huberfit._core.kernel import DenseKernel
from huberfit._utils.arrays import Floats, MatrixLike, as_design
from huberfit._utils.column_statistics import compute_clipped_variances, require_squarable
from huberfit._utils.validation import check_number, require_choice, require_finite

_MAX_BLOCK_ENTRIES = 1 << 18


def iter_row_blocks(
    row_count: int, width: int, max_entries: int = _MAX_BLOCK_ENTRIES
) -> Iterator[slice]:
    step = max(max_entries // max(width, 1), 16)
    return (slice(first, first + step) for first in range(0, row_count, step))


@dataclass(frozen=True)
class Kernel:
    """Acts on (row − origin)·factors. The origin removes offsets, where that changes no fit."""

    function: str | Callable[..., float]
    parameters: dict[str, Any] = field(default_factory=dict)
    origin: Floats | None = None
    factors: Floats | None = None

    @property
    def gamma(self) -> float | Floats | None:
        """The kernel's gamma: an array if `factors` scales the columns."""
        if self.factors is None:
            return self.parameters.get("gamma")
        power = 2 if self.function == "rbf" else 1
        return np.asarray(self.parameters["gamma"] * self.factors**power)

    def matrix(self, X: MatrixLike, centres: MatrixLike) -> Floats:
        """K(X, centres). For a precomputed kernel, `centres` are columns of X."""
        values = np.empty((X.shape[0], centres.shape[0]))
        if core_kernel := self._make_core_kernel(centres):
            for rows in iter_row_blocks(*X.shape):
                core_kernel.fill_matrix(
                    self._to_point_columns(X[rows]), False, values[rows].ravel()
                )
        else:
            for rows, block in self._iter_kernel_blocks(X, centres):
                values[rows] = block
        return values

    def compute_triangle(self, X: MatrixLike, centres: MatrixLike) -> Floats:
        """The lower triangle of `matrix`, in row-major order; `centres` are the rows of X."""
        size = X.shape[0]
        values = np.empty(size * (size + 1) // 2)
        if core_kernel := self._make_core_kernel(centres):
            core_kernel.fill_matrix(self._to_point_columns(X), True, values)
            return values
        offset = 0
        for rows in iter_row_blocks(size, size, max(_MAX_BLOCK_ENTRIES, 64 * size)):
            block = self.matrix(X[rows], centres[: rows.stop])
            packed = block[np.tri(len(block), block.shape[1], rows.start, bool)]
            values[offset : offset + len(packed)] = packed
            offset += len(packed)
        return values

    def multiply(self, X: MatrixLike, centres: MatrixLike, coef: Floats) -> Floats:
        """K(X, centres)·coef, without the matrix."""
        if self.function == "linear":
            return np.asarray(self.transform_rows(X) @ (coef @ self.transform_rows(centres)))
        if core_kernel := self._make_core_kernel(centres):
            products = [
                core_kernel.multiply(self._to_point_columns(X[rows]), coef)
                for rows in iter_row_blocks(*X.shape)
            ]
        else:
            products = [block @ coef for _, block in self._iter_kernel_blocks(X, centres)]
        values = np.concatenate(products)
        require_finite(values, "to the fit, the kernel matrix,")
        return values

    def increase_gamma(self) -> Kernel:
        """A copy with gamma multiplied by 4."""
        return replace(self, parameters={**self.parameters, "gamma": 4 * self.parameters["gamma"]})

    def transform_rows(self, X: MatrixLike) -> MatrixLike:
        X = X if self.origin is None else _to_dense(X) - self.origin
        if self.factors is None:
            return X
        return X @ sparse.diags_array(self.factors) if sparse.issparse(X) else X * self.factors

    def _to_point_columns(self, X: MatrixLike) -> Floats:
        return _to_dense(self.transform_rows(X)).T

    def _make_core_kernel(self, centres: MatrixLike) -> DenseKernel | None:
        """None if the core lacks this kernel, or if `centres` is too sparse to densify."""
        if (
            sparse.issparse(centres)
            and centres.shape[1] > 300 + 20 * centres.nnz / centres.shape[0]
        ):
            return None
        gamma, coef0, degree = (self.parameters.get(key, 0) for key in ("gamma", "coef0", "degree"))
        if self.function in ("rbf", "laplacian"):
            return DenseKernel(self._to_point_columns(centres), str(self.function), gamma, 0, 0)
        if self.function == "linear":
            return DenseKernel(self._to_point_columns(centres), "poly", 1, 0, 1)
        if self.function in ("poly", "polynomial") and degree in range(1, 100):
            return DenseKernel(self._to_point_columns(centres), "poly", gamma, coef0, int(degree))
        return None

    def _iter_kernel_blocks(
        self, X: MatrixLike, centres: MatrixLike
    ) -> Iterator[tuple[slice, Floats]]:
        centres = self.transform_rows(centres)
        for rows in iter_row_blocks(X.shape[0], centres.shape[0]):
            if self.function == "precomputed":
                yield rows, _to_dense(X[rows][:, centres])
            else:
                yield rows, self._compute_pairwise(self.transform_rows(X[rows]), centres)

    def _compute_pairwise(self, X: MatrixLike, centres: MatrixLike) -> Floats:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            values: Floats = pairwise_kernels(
                X, centres, self.function, filter_params=True, **self.parameters
            )
        require_finite(values, "to the fit, the kernel matrix,")
        return values


def make_kernel(
    function: str | Callable[..., float],
    parameters: dict[str, Any],
    X: MatrixLike,
    weights: Floats,
    fit_intercept: bool,
) -> Kernel:
    """The kernel for these training rows, with `gamma` resolved."""
    if callable(function):
        return Kernel(function, parameters)
    require_choice("kernel", function, (*kernel_metrics(), "precomputed"))
    if function in ("precomputed", "cosine", "additive_chi2"):
        return Kernel(function)
    values = X.data if sparse.issparse(X) else X
    require_squarable(max(values.max(initial=0), -values.min(initial=0)), "X")
    if np.ndim(parameters["gamma"]):
        return _make_anisotropic_kernel(
            function, np.asarray(parameters["gamma"], float), X, weights
        )
    gamma = "scale" if parameters["gamma"] == "cv" else parameters["gamma"]
    if gamma is None or (gamma == "scale" and function == "chi2"):
        gamma = 1 if function == "chi2" else 1 / X.shape[1]
    elif gamma == "scale":
        variances = compute_clipped_variances(X, weights, 5)
        gamma = 1 / (np.sum(np.sqrt(variances) if function == "laplacian" else variances) or 1)
    is_shift_invariant = function == "linear" and fit_intercept
    origin = (
        _compute_column_centres(X, weights)
        if is_shift_invariant and not sparse.issparse(X)
        else None
    )
    parameters = {**parameters, "gamma": check_number("gamma", gamma, ends="()")}
    if function in ("poly", "polynomial"):
        _require_finite_powers(X, **parameters)
    return Kernel(function, parameters, origin)


def make_standardised_kernel(function: str, X: MatrixLike, weights: Floats) -> Kernel | None:
    """The "scale" kernel of standardised columns; None if their scales are within 10×."""
    variances = compute_clipped_variances(X, weights, 5)
    varying = variances > 1e-250
    if not varying.any() or variances[varying].min() > variances.max() / 100:
        return None
    gammas = np.zeros(len(variances))
    gammas[varying] = variances[varying] ** (-1 if function == "rbf" else -0.5) / varying.sum()
    return _make_anisotropic_kernel(function, gammas, X, weights)


def _make_anisotropic_kernel(
    function: str, gammas: Floats, X: MatrixLike, weights: Floats
) -> Kernel:
    valid = gammas.shape == X.shape[1:] and np.all((gammas >= 0) & (gammas < np.inf))
    if not valid or function not in ("rbf", "laplacian"):
        raise ValueError(
            "an array for gamma needs the 'rbf' or 'laplacian' kernel, and one finite, "
            f"non-negative value for each of the {X.shape[1]} columns"
        )
    origin = None if sparse.issparse(X) else _compute_column_centres(X, weights)
    return Kernel(
        function, {"gamma": 1.0}, origin, np.sqrt(gammas) if function == "rbf" else gammas
    )


def _require_finite_powers(X: MatrixLike, gamma: float, degree: float, coef0: float) -> None:
    squares = X.power(2).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
    base = gamma * float(squares.max()) + abs(check_number("coef0", coef0, -np.inf, ends="()"))
    if check_number("degree", degree) * np.log10(max(base, 1)) > 250:
        raise ValueError("the polynomial kernel overflows; rescale X, or lower gamma or degree")


def centre_columns(X: MatrixLike) -> MatrixLike:
    """Dense X minus its column centres, which avoids cancellation in pairwise distances."""
    return X if sparse.issparse(X) else X - _compute_column_centres(X, None)


def _compute_column_centres(X: Floats, weights: Floats | None) -> Floats:
    return as_design(X, True, weights).centre[1:].copy()


def _to_dense(X: MatrixLike) -> Floats:
    values: Floats = X.toarray() if sparse.issparse(X) else X
    return values
