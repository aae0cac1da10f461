"""From covariates to an orthonormal basis."""

import warnings
from collections.abc import Sequence

import numpy as np

from huberfit._core.regression import RegressionProblem
from huberfit._linear.rank import RankWarning
from huberfit._utils.arrays import Floats, as_design
from huberfit._utils.validation import format_name_list


def compute_covariate_basis(covariates: Floats, names: Sequence[str] | None = None) -> Floats:
    """Orthonormal columns that span the intercept, which comes first, and the covariates.

    Given `names`, warns of covariates that add nothing to those before them.
    """
    basis, aliased = _orthonormalise_columns(covariates)
    if aliased and names is not None:
        dropped = format_name_list([names[column - 1] for column in aliased])
        warnings.warn(
            f"leaving out the covariates {dropped}: in "
            f"the {len(basis)} samples used they are constant, or earlier covariates explain them",
            RankWarning,
            stacklevel=2,
        )
    # A second pass removes what rounding left of the first, if covariates were nearly collinear.
    return _orthonormalise_columns(basis[:, 1:])[0]


def _orthonormalise_columns(columns: Floats) -> tuple[Floats, list[int]]:
    """In the core, whose rounding, unlike that of NumPy's BLAS, is the same on any threads."""
    design = as_design(columns, fit_intercept=True)
    regression = RegressionProblem(design)
    combinations = regression.basis.T / np.sqrt(len(columns))
    return np.array([design.multiply(c) for c in combinations]).T, regression.aliased
