"""The variable of an interaction, added to the study as its last covariate."""

import os
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from huberfit._tables import read_table
from huberfit._tables.cells import is_number
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list
from huberfit.genomics.association.covariates import compute_covariate_basis
from huberfit.genomics.samples.cohort import JoinedSamples
from huberfit.genomics.samples.sample_table import SampleTable


def add_interaction_term(
    source: Any, cohort: JoinedSamples, sample_ids: Sequence[str]
) -> JoinedSamples:
    """`source` is a covariate's name, or a table of one variable. `sample_ids` are the phenotypes'.

    A covariate that repeats the variable is dropped, so that the variable's own effect is defined.
    """
    names, covariates = cohort.covariate_names, cohort.covariates
    if isinstance(source, str) and not Path(source).exists():
        values = covariates[:, _find_covariate(source, names)]
    else:
        value_of = _read_values(source, set(sample_ids))
        ids = [sample_ids[row] for row in cohort.phenotype_rows.tolist()]
        values = np.array([value_of.get(name, np.nan) for name in ids])
        if np.isnan(values).all():
            raise ValueError(f"`interaction` has no value for the samples {format_name_list(ids)}")
        if absent := [ids[row] for row in np.flatnonzero(np.isnan(values))]:
            warnings.warn(
                f"dropped {len(absent)} samples without a value of the interaction variable: "
                + format_name_list(absent),
                stacklevel=2,
            )
    rows = np.flatnonzero(~np.isnan(values))
    values, covariates = values[rows], covariates[rows]
    if not np.ptp(values):
        raise ValueError(f"the interaction variable is {values[0]:g} in every sample")
    columns = list(range(len(names)))
    # Each pass drops the last covariate without which the others no longer determine the variable.
    while _is_spanned(values, covariates[:, columns]):
        prefixes = range(len(columns))
        del columns[
            next(k for k in prefixes if _is_spanned(values, covariates[:, columns[: k + 1]]))
        ]
    return replace(
        cohort,
        samples=cohort.samples[rows],
        phenotype_rows=cohort.phenotype_rows[rows],
        covariates=np.column_stack([covariates[:, columns], values]),
        covariate_names=[*(names[k] for k in columns), "interaction"],
    )


def _is_spanned(values: Floats, covariates: Floats) -> bool:
    basis, centred = compute_covariate_basis(covariates), values - values.mean()
    return bool(
        np.linalg.norm(centred - basis @ (centred @ basis)) < 1e-5 * np.linalg.norm(centred)
    )


def _find_covariate(name: str, names: list[str]) -> int:
    """A categorical covariate has the columns NAME=LEVEL, of which there must be one."""
    columns = [k for k, column in enumerate(names) if name in (column, column.partition("=")[0])]
    if len(columns) > 1:
        raise ValueError(f"the interaction variable {name!r} must be numeric or have two levels")
    if not columns:
        raise ValueError(
            f"interaction={name!r} is neither a file nor a covariate; the covariates are "
            + (format_name_list(names) or "none")
        )
    return columns[0]


def _read_values(source: Any, samples: Collection[str]) -> dict[str, float]:
    if isinstance(source, str | os.PathLike):
        source = read_table(source, name_columns=partial(_name_headerless_columns, samples))
        sample_table = SampleTable(source, source.find_sample_column(), "file", "covariates")
    else:
        sample_table = SampleTable.read(source, "covariates", samples)
    table, names = sample_table.table, sample_table.list_value_columns()
    if sample_table.id_column is None or len(names) > 1:
        raise ValueError(
            "`interaction` must have a column of sample IDs and one variable, not the columns "
            + format_name_list(table.columns)
        )
    if table.is_numeric(names[0]):
        values = table.parse_numbers(names[0]).tolist()
    else:
        labels = table.parse_labels(names[0])
        if len(levels := sorted(set(filter(None, labels)))) > 2:
            raise ValueError(
                f"{table.source}: the interaction variable must be numeric or have two levels, "
                f"not {format_name_list(levels)}"
            )
        values = [np.nan if label is None else levels.index(label) for label in labels]
    return dict(zip(table.parse_ids(sample_table.id_column), values, strict=True))


def _name_headerless_columns(samples: Collection[str], lines: Sequence[str]) -> list[str] | None:
    """tensorQTL's file for one variable has no header."""
    rows = [fields for line in lines if (fields := line.replace(",", " ").split())]
    if len(rows[0]) == 2 and (rows[0][0] in samples or is_number(rows[0][1])):
        return ["IID", "interaction"]
    return None
