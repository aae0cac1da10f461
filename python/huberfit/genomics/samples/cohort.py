"""The genotypes, phenotypes and covariates of a study, joined by sample."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._tables import find_sample_axis, join_samples
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list
from huberfit.genomics.genotypes import Genotypes, InputOptions, is_path_list, open_genotypes
from huberfit.genomics.genotypes.options import as_list
from huberfit.genomics.genotypes.sample_ids import SampleIds
from huberfit.genomics.samples.covariates import Names, encode_covariates
from huberfit.genomics.samples.sample_table import SampleTable


@dataclass(frozen=True)
class Cohort:
    """A row per sample that is in every input and has every covariate."""

    genotypes: Genotypes
    samples: NDArray[np.intp]  # indices among the genotypes' samples
    phenotypes: Floats  # NaN where missing
    phenotype_names: list[str]
    covariates: Floats
    covariate_names: list[str]

    def select_rows(self, rows: NDArray[Any]) -> Cohort:
        """Select samples by index or by mask."""
        arrays = {
            name: getattr(self, name)[rows] for name in ("samples", "phenotypes", "covariates")
        }
        return replace(self, **arrays)


@dataclass(frozen=True)
class JoinedSamples:
    """As `Cohort`, for phenotypes that the caller holds."""

    genotypes: Genotypes
    samples: NDArray[np.intp]
    phenotype_rows: NDArray[np.intp]  # indices among the phenotypes' samples
    covariates: Floats
    covariate_names: list[str]


class _JoinInput(NamedTuple):
    name: str
    ids: SampleIds | None
    sample_count: int
    needs_ids: bool = False  # a data frame is never joined by position to an input with IDs

    @classmethod
    def from_table(cls, source: SampleTable) -> _JoinInput:
        table = source.table
        return cls(table.source, source.parse_ids(), len(table), source.kind == "frame")


def load_cohort(
    genotypes: Any,
    variants: Any,
    phenotypes: Any,
    phenotype_names: Names,
    covariates: Any,
    covariate_names: Names,
    minus_nine_is_missing: bool,
    options: InputOptions | None = None,
) -> Cohort:
    """Read the inputs and join them. `genotypes` and `covariates` may be lists of paths."""
    if _is_matrix(genotypes):
        labels = {str(label) for axis in getattr(genotypes, "axes", ()) for label in axis}
        table = SampleTable.read(
            phenotypes, "phenotypes", labels if is_path_list(phenotypes) else ()
        )
        known = {*table.table.columns, *table.get_labels()}
        genotypes = _orient_matrix(genotypes, known, len(table.table))
    source = open_genotypes(genotypes, variants, options)
    table = SampleTable.read(phenotypes, "phenotypes", set(source.samples or ()))
    joined = _join_inputs(
        source,
        _JoinInput.from_table(table),
        covariates,
        covariate_names,
        minus_nine_is_missing,
        options,
    )
    names = _select_numeric_phenotypes(table, phenotype_names)
    Y = table.table.parse_numbers(names)[joined.phenotype_rows]
    if minus_nine_is_missing:
        Y = table.mask_plink_missing(Y, names)
    return Cohort(source, joined.samples, Y, names, joined.covariates, joined.covariate_names)


def load_samples(
    genotypes: Any,
    sample_ids: Sequence[str],
    covariates: Any = None,
    *,
    variants: Any = None,
    options: InputOptions | None = None,
) -> JoinedSamples:
    """As `load_cohort`, given only the `sample_ids` of the phenotypes."""
    if _is_matrix(genotypes):
        genotypes = _orient_matrix(genotypes, set(sample_ids), len(sample_ids))
    source = open_genotypes(genotypes, variants, options)
    ids = SampleIds({"IID": list(sample_ids)})
    phenotypes = _JoinInput("the phenotypes", ids, len(ids))
    return _join_inputs(source, phenotypes, covariates, None, False, options)


def group_by_samples(phenotypes: Floats) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """For each pattern of missing values, yield its observed rows and its columns."""
    patterns = defaultdict(list)
    for column, values in enumerate(phenotypes.T):
        patterns[np.packbits(np.isnan(values)).tobytes()].append(column)
    for columns in patterns.values():
        yield np.flatnonzero(~np.isnan(phenotypes[:, columns[0]])), np.array(columns)


def _join_inputs(
    genotypes: Genotypes,
    phenotypes: _JoinInput,
    covariates: Any,
    covariate_names: Names,
    minus_nine_is_missing: bool,
    options: InputOptions | None,
) -> JoinedSamples:
    is_absent = covariates is None or (isinstance(covariates, list | tuple) and not covariates)
    sources = as_list(covariates) if is_absent or is_path_list(covariates) else [covariates]
    known = set(genotypes.samples or (phenotypes.ids.parts["IID"] if phenotypes.ids else ()))
    tables = [SampleTable.read(source, "covariates", known) for source in sources]
    inputs = [_JoinInput(genotypes.name, genotypes.sample_ids, genotypes.n_samples), phenotypes]
    inputs += map(_JoinInput.from_table, tables)
    ids, (samples, phenotype_rows, *table_rows) = _match_samples(inputs, genotypes.sample_mask)
    rows, matrix, names = encode_covariates(
        list(zip(tables, table_rows, strict=True)),
        ids,
        covariate_names,
        options.categorical if options else None,
        minus_nine_is_missing,
    )
    return JoinedSamples(genotypes, samples[rows], phenotype_rows[rows], matrix, names)


def _match_samples(
    inputs: list[_JoinInput], sample_mask: NDArray[np.bool_] | None
) -> tuple[list[str], list[NDArray[np.intp]]]:
    """Return the shared IDs and each input's rows, in the order of the first input.

    Each input is matched to the first that has IDs, on the parts of the ID that both have. One
    without IDs must be in that order. Samples outside `sample_mask` are dropped without warning.
    """
    row_numbers = SampleIds({"IID": [str(row) for row in range(inputs[0].sample_count)]})
    reference_name, reference = next(
        ((entry.name, entry.ids) for entry in inputs if entry.ids), (inputs[0].name, row_numbers)
    )
    keys = reference.get_keys()
    labels, selected_rows = {}, {}
    for name, ids, count, needs_ids in inputs:
        if ids is None and needs_ids and keys != row_numbers.get_keys():
            raise ValueError(
                f"{name} have no sample IDs to join with those of {reference_name}; "
                "put them in the index or in a column IID"
            )
        if ids is None and count != len(keys):
            raise ValueError(
                f"{name} have {count} samples and no IDs to join by; "
                f"there are {len(keys)} in {reference_name}"
            )
        if ids is None or ids == reference:
            matches, input_labels = np.arange(count), keys
        else:
            matches = reference.find_rows(ids, reference_name)
            pairs = zip(matches.tolist(), ids.get_keys(reference), strict=True)
            input_labels = [keys[match] if match >= 0 else key for match, key in pairs]
        rows = np.arange(count)
        if sample_mask is not None:
            rows = rows[(matches < 0) | sample_mask[matches]]
            input_labels = [input_labels[row] for row in rows.tolist()]
        labels[name], selected_rows[name] = input_labels, rows
    join = join_samples(labels)
    return join.ids, [selected_rows[entry.name][join.rows[entry.name]] for entry in inputs]


def _select_numeric_phenotypes(phenotypes: SampleTable, requested: Names) -> list[str]:
    table = phenotypes.table
    names = table.select_columns(requested) if requested else phenotypes.list_value_columns()
    text_names = [name for name in names if not table.is_numeric(name)]
    problem = (
        f"{table.source}: case/control or other labels cannot be tested, "
        f"as in {format_name_list(text_names)}"
    )
    if text_names and (requested or text_names == names):
        raise ValueError(f"{problem}; this scan is for quantitative phenotypes")
    if text_names:
        warnings.warn(f"{problem}, so only the other columns are", stacklevel=2)
    return [name for name in names if name not in text_names]


def _is_matrix(genotypes: Any) -> bool:
    return not (isinstance(genotypes, Genotypes) or is_path_list(genotypes)) and (
        np.ndim(genotypes) == 2
    )


def _orient_matrix(genotypes: Any, samples: Collection[str], sample_count: int) -> Any:
    """Put the variants in rows. The labels decide, or else the axis of length `sample_count`."""
    if hasattr(genotypes, "axes"):
        axis = find_sample_axis(samples, *genotypes.axes)
        if axis is not None:
            return genotypes.T if axis == 0 else genotypes
    shape = np.shape(genotypes)
    if shape == (sample_count, sample_count):
        raise ValueError(
            "the genotypes are square, so either axis could hold the samples; "
            "pass open_genotypes(matrix), with a row for each variant"
        )
    return np.transpose(genotypes) if shape[0] == sample_count else genotypes
