"""Cross-validation folds from a `cv` argument."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.validation import check_count


class Fold(NamedTuple):
    test: NDArray[np.intp]
    # Each row's multiplicity in the training set. None: 1 for every row outside `test`.
    repeats: NDArray[np.unsignedinteger] | None = None

    def compute_training_weights(self, weights: Floats) -> Floats:
        """Multiply each row's weight by its multiplicity in the training set."""
        if self.repeats is None:
            training_weights = weights.copy()
            training_weights[self.test] = 0
        else:
            training_weights = weights * self.repeats
        if not training_weights.any():
            raise ValueError("a fold of cv has no training row of positive weight")
        return training_weights

    def select_training_rows(self, row_count: int) -> NDArray[np.intp]:
        """Return the training set's row indices, ascending and with their multiplicities."""
        indices = np.arange(row_count)
        if self.repeats is None:
            return np.delete(indices, self.test)
        return np.repeat(indices, self.repeats)


def make_folds(
    cv: Any,
    X: MatrixLike,
    y: Floats,
    weights: Floats | None = None,
    groups: ArrayLike | None = None,
    random_state: Any = None,
) -> list[Fold]:
    """Split the rows. An integer `cv` (None: 5) shuffles the rows of positive weight.

    Any other `cv` is a scikit-learn splitter or an iterable of splits; only a splitter reads X.
    """
    from sklearn.model_selection import KFold, check_cv

    row_count = len(y)
    indices = np.arange(row_count)
    if cv is None or isinstance(cv, Integral):
        if groups is not None:
            raise ValueError("groups needs a splitter that reads them, such as cv=GroupKFold(5)")
        active_rows = indices if weights is None else np.flatnonzero(weights)
        fold_count = check_count("cv", 5 if cv is None else cv, 2)
        if fold_count > len(active_rows):
            raise ValueError(
                f"cv={fold_count} folds need as many rows, but n_samples={len(active_rows)}"
            )
        splitter = KFold(fold_count, shuffle=True, random_state=random_state)
        return [Fold(active_rows[test]) for _, test in splitter.split(active_rows)]
    folds = []
    for train, test in check_cv(cv).split(X, y, groups):
        train, test = indices[train], indices[test]
        repeats = np.bincount(train, minlength=row_count)
        if (repeats + np.bincount(test, minlength=row_count) == 1).all():
            folds.append(Fold(test))
        else:
            folds.append(Fold(test, repeats.astype(np.min_scalar_type(repeats.max()))))
    return folds
