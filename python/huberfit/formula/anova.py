"""Wald tests of a formula's terms, and of a nested model."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from huberfit._formula.parser import Term
from huberfit._utils.arrays import Floats


@dataclass(frozen=True, repr=False)
class Anova:
    """A row per test. `to_frame()` has the same numbers.

    Attributes
    ----------
    names : list of str
    df, df_denominator, statistic, pvalue : arrays
        Each F statistic with its degrees of freedom and upper tail probability.
    """

    title: str
    names: Sequence[str]
    df: Floats
    df_denominator: Floats
    statistic: Floats
    pvalue: Floats

    def to_frame(self) -> Any:
        columns = {"df": self.df.astype(int), "df_denominator": self.df_denominator}
        return pd.DataFrame(columns | {"F": self.statistic, "pvalue": self.pvalue}, self.names)

    def __repr__(self) -> str:
        return (
            f"{self.title}\n{self.to_frame().to_string(float_format='{:.4g}'.format, na_rep='-')}"
        )

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(float_format="{:.4g}".format, na_rep="-")
        return f"<div><b>{escape(self.title)}</b>{table}</div>"


def build_term_contrasts(terms: Sequence[Term], loading: Floats) -> dict[str, Floats]:
    """Return the type II contrasts: each term after all others except those that contain it.

    `terms` has an entry per coefficient, () for the intercept, and loading·loadingᵀ is proportional
    to (XᵀWX)⁻¹. The contrasts of a term are uncorrelated with those of the terms that contain it,
    so they do not depend on how the factors are coded. An aliased coefficient has no contrast.
    """
    identity, is_estimated, contrasts = np.eye(len(terms)), loading.any(axis=1), {}
    for term in filter(None, dict.fromkeys(terms)):
        own = is_estimated & [other == term for other in terms]
        containing = is_estimated & [set(other) > set(term) for other in terms]
        norms = np.linalg.norm(loading[containing], axis=1)[:, None]
        weights = np.linalg.lstsq((loading[containing] / norms).T, loading[own].T)[0] / norms
        contrasts[":".join(term)] = identity[own] - weights.T @ identity[containing]
    return contrasts


def build_nested_contrasts(full: Floats, reduced: Floats) -> Floats:
    """Return the contrasts that are 0 if and only if full·β lies in the span of `reduced`.

    `full` has full column rank.
    """
    norms = np.linalg.norm(full, axis=0)
    reduced = reduced[:, reduced.any(axis=0)]
    reduced = reduced / np.linalg.norm(reduced, axis=0)
    orthonormal, triangular = np.linalg.qr(full / norms)
    coordinates = orthonormal.T @ reduced
    if np.linalg.norm(reduced - orthonormal @ coordinates, axis=0).max(initial=0) > 1e-6:
        raise ValueError(
            "the models are not nested: the reduced one has a term that this one lacks"
        )
    complement = null_space(coordinates.T, rcond=1e-9) if reduced.size else np.eye(len(norms))
    if not complement.size:
        raise ValueError("the two models span the same columns, so there is nothing to test")
    contrasts: Floats = complement.T @ triangular * norms
    return contrasts
