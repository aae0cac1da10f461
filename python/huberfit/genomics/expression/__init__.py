"""Differential expression."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from huberfit.genomics.expression.analysis import analyse_expression

__all__ = ["differential_expression"]


def differential_expression(
    expression: Any,
    samples: Any = None,
    formula: str | None = None,
    test: str | Sequence[str] = (),
    *,
    compare: Sequence[str] | None = None,
    contrast: str | Sequence[str] = (),
    lfc: float = 0.0,
    block: str | None = None,
    sample_weights: bool | None = None,
    reference: Mapping[str, str] | None = None,
    keep: Mapping[str, str | Sequence[str]] | None = None,
    counts: bool = False,
    as_is: bool = False,
    pseudobulk: str | Sequence[str] = (),
    layer: str | None = None,
    tau: str | float = "auto",
    n_jobs: int | None = None,
    client: Any = None,
) -> Any:
    """Test every gene by Huber regression, with variances moderated across genes.

    Parameters
    ----------
    expression : path, data frame, array or AnnData
        Genes × samples, as logarithms unless `counts` is set. A path names text, Parquet or .h5ad.
        Samples are matched by ID; only a bare array's are matched by position.
    samples : path or data frame, optional
        A row per sample, with its ID in the index, the first column or a column called "sample".
        The default is an AnnData's `obs`.
    formula : str, optional
        Columns of `samples` joined by +, : and *, as in "~ group + age". factor(batch) makes
        numbers categorical. The default has only the tested terms.
    test : str or list of str
        Terms of the formula, or single coefficients such as "group[treated]", to test jointly.
    compare : (str, str), optional
        Test the first of these levels of the tested column against the second.
    contrast : str or list of str, optional
        Combinations of the tested column's levels, such as "(A + B)/2 - C". Each is tested
        separately; with several, the table has a column "contrast".
    lfc : float
        Test that the log fold change exceeds this in absolute value, as limma's treat does.
    block : str, optional
        A column of `samples`, such as the patient, within whose levels samples are correlated.
    sample_weights : bool, optional
        Down-weight samples that are noisy in all genes. The default is True unless tau=inf.
    reference : dict, optional
        For a categorical column, the level that others are compared with. The default is the first
        category of a pandas categorical, or else the alphabetically first.
    keep : dict, optional
        Use only the samples with these levels of these columns. "B*" is any that starts with B.
    counts : bool
        The values are raw RNA-seq counts: filter, normalise and weight them as edgeR and voom do.
    as_is : bool
        Fit values that look like counts, or not like logarithms, without an error.
    pseudobulk : str or list of str
        Sum the counts of cells that agree in these columns, and analyse the sums as counts.
    layer : str, optional
        An AnnData's layer, or "raw", in place of its X.
    tau : "auto", "mad", "tuning-free" or float
        "auto" adapts the threshold to the tails of all genes. With inf the result is limma's.
    n_jobs, client
        As for `fit_many`.

    Returns
    -------
    pandas.DataFrame
        A row per gene, in ascending order of p-value. limma's logFC, AveExpr, t, P.Value, adj.P.Val
        and B come first; a joint test has a column per coefficient and F instead. SE is the test's
        moderated standard error; `fit_many` describes the rest. `attrs` holds what was tested, the
        samples used, their weights and clipped fractions ("sample_quality"), and the estimates
        that all genes share.
    """
    import pandas as pd

    tests = _to_string_list(test)
    result = analyse_expression(
        expression,
        samples,
        formula=" + ".join(tests) if formula is None else formula,
        test=tests,
        compare=compare,
        contrast=_to_string_list(contrast),
        lfc=lfc,
        block=block,
        sample_weights=sample_weights,
        reference=reference or {},
        keep={name: _to_string_list(levels) for name, levels in (keep or {}).items()},
        counts=counts,
        as_is=as_is,
        pseudobulk=_to_string_list(pseudobulk),
        layer=layer,
        tau=tau,
        n_jobs=n_jobs,
        client=client,
    )
    frame = pd.DataFrame(result.concatenate_tables()).set_index("gene")
    # pandas compares and copies attrs, so they hold only built-in types.
    sample_quality = {name: values.tolist() for name, values in result.sample_quality.items()}
    frame.attrs = {
        "tested": result.tested,
        "samples": sample_quality["sample"],
        "sample_quality": sample_quality,
        "prior_df": result.tables[0].prior.df,
        "prior_variance": result.tables[0].prior.variance,
        "sandwich_weight": [table.sandwich_weight for table in result.tables],
        "threshold_multiple": result.threshold_multiple,
        "correlation": result.correlation,
    }
    return frame


def _to_string_list(names: Any) -> list[str]:
    if names is None:
        return []
    return list(map(str, names if np.iterable(names) and not isinstance(names, str) else [names]))
