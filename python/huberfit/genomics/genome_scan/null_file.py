"""Null models in a file, so that one fit serves the scans of many genotype files.

The file is a NumPy .npz archive without pickles. Its entry "metadata" is JSON, in which
{"array": NAME} stands for another entry and {"class": NAME, "fields": …} for one of `_CLASSES`.
"""

import hashlib
import json
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._calibration.threshold_spec import ThresholdSpec
from huberfit._utils.arrays import Floats
from huberfit._utils.output_files import PathLike, open_output
from huberfit._utils.validation import format_name_list
from huberfit.genomics.association.adaptive_score import EstimatingFunction
from huberfit.genomics.association.null_model import HuberFit, PseudoResponseFit
from huberfit.genomics.association.score_function import PiecewiseLinear
from huberfit.genomics.genome_scan.null_groups import NullGroup
from huberfit.genomics.genotypes import Genotypes
from huberfit.genomics.genotypes.sample_ids import SampleIds
from huberfit.genomics.mixed_model.exact_information import ExactInformation
from huberfit.genomics.mixed_model.markers import Markers
from huberfit.genomics.mixed_model.partition import Partition
from huberfit.genomics.mixed_model.tiles import TileStore
from huberfit.genomics.samples.cohort import Cohort

_FORMAT, _VERSION = "huberfit null model", 1


@dataclass(frozen=True)
class _SavedNulls:
    tau: str
    sample_ids: dict[str, list[str]]  # the cohort, then those that the model's genotypes lack
    sample_count: int
    phenotype_digests: dict[str, str]
    covariate_digests: dict[str, str]
    groups: list[NullGroup]


# These names, and the names of the classes' fields, are part of the file format.
_CLASSES: dict[str, Any] = {
    "nulls": _SavedNulls,
    "group": NullGroup,
    "huber_fit": HuberFit,
    "pseudo_response_fit": PseudoResponseFit,
    "estimating_function": EstimatingFunction,
    "piecewise_linear": PiecewiseLinear,
    "partition": Partition,
    "exact_information": ExactInformation,
    "markers": Markers,
}


def save_nulls(
    path: PathLike,
    cohort: Cohort,
    ungenotyped: NDArray[np.intp],
    tau: ThresholdSpec,
    groups: list[NullGroup],
) -> None:
    """`ungenotyped` are the samples that were dropped because the model's genotypes lack them."""
    ids = _select_ids(cohort.genotypes, np.append(cohort.samples, ungenotyped))
    phenotypes = _compute_digests(cohort.phenotype_names, cohort.phenotypes)
    covariates = _compute_digests(cohort.covariate_names, cohort.covariates)
    saved = _SavedNulls(str(tau), ids.parts, len(cohort.samples), phenotypes, covariates, groups)
    arrays = dict[int, tuple[str, Any]]()
    metadata = {"format": _FORMAT, "version": _VERSION, "content": _encode_value(saved, arrays)}
    text = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    with open_output(path) as file:
        np.savez(file, allow_pickle=False, metadata=text, **dict(arrays.values()))


def load_nulls(
    path: PathLike, cohort: Cohort, tau: ThresholdSpec
) -> tuple[Cohort, list[NullGroup]]:
    """The cohort in the file's order of samples, and the null fits of its phenotypes."""
    saved = _read_file(path)
    mismatch = f"the null model {path} does not match this scan"
    if saved.tau != str(tau):
        raise ValueError(f"{mismatch}: it has tau={saved.tau}, not {tau}")
    saved_ids, ids = SampleIds(saved.sample_ids), _select_ids(cohort.genotypes, cohort.samples)
    rows = ids.find_rows(saved_ids, cohort.genotypes.name)[: saved.sample_count]
    absent = [saved_ids.parts["IID"][row] for row in np.flatnonzero(rows < 0)]
    unknown = [ids.parts["IID"][row] for row in np.flatnonzero(~ids.mark_members(saved_ids))]
    if absent or unknown:
        which = "has samples that this scan lacks" if absent else "lacks samples of this scan"
        raise ValueError(
            f"{mismatch}: it {which} ({format_name_list(absent or unknown)}); "
            "use the same samples in both runs, with --keep"
        )
    cohort = cohort.select_rows(rows)
    if _compute_digests(cohort.covariate_names, cohort.covariates) != saved.covariate_digests:
        names = format_name_list(list(saved.covariate_digests)) or "none"
        raise ValueError(f"{mismatch}: its covariates ({names}) or their values differ")
    for name, digest in _compute_digests(cohort.phenotype_names, cohort.phenotypes).items():
        if saved.phenotype_digests.get(name) != digest:
            problem = "other values of" if name in saved.phenotype_digests else "no"
            raise ValueError(f"{mismatch}: it has {problem} phenotype {name!r}")
    index_of = {name: index for index, name in enumerate(cohort.phenotype_names)}
    new_indices = np.array([index_of.get(name, -1) for name in saved.phenotype_digests])
    groups = [_select_phenotypes(group, new_indices) for group in saved.groups]
    if not (groups := [group for group in groups if group.fits]):
        raise ValueError(f"{path} has no fit of {format_name_list(cohort.phenotype_names)}")
    return cohort, groups


def _select_phenotypes(group: NullGroup, new_indices: NDArray[np.intp]) -> NullGroup:
    indices, exact = new_indices[group.phenotypes], group.exact_information
    members = [k for k in np.argsort(indices).tolist() if indices[k] >= 0]
    return replace(
        group,
        phenotypes=indices[members],
        fits=[group.fits[k] for k in members],
        descriptions=[group.descriptions[k] for k in members],
        exact_information=exact and replace(exact, ratios=exact.ratios[members]),
    )


def _select_ids(genotypes: Genotypes, samples: NDArray[np.intp]) -> SampleIds:
    """Samples without IDs are numbered."""
    numbers = {"IID": [str(index) for index in range(genotypes.n_samples)]}
    parts = genotypes.sample_ids.parts if genotypes.sample_ids else numbers
    return SampleIds({part: [ids[k] for k in samples.tolist()] for part, ids in parts.items()})


def _compute_digests(names: list[str], values: Floats) -> dict[str, str]:
    columns = np.where(np.isnan(values), np.inf, values + 0.0).T  # one bit pattern per value
    digests = (hashlib.sha256(column.astype("<f8").tobytes()).hexdigest() for column in columns)
    return dict(zip(names, digests, strict=True))


def _encode_value(value: Any, arrays: dict[int, tuple[str, Any]]) -> Any:
    """`arrays` collects each array once, by the identity of its owner."""
    if isinstance(value, np.ndarray):
        return {"array": arrays.setdefault(id(value), (f"array_{len(arrays)}", value))[0]}
    if isinstance(value, TileStore):
        name, _ = arrays.setdefault(id(value), (f"array_{len(arrays)}", value.get_bytes()))
        return {"tiles": name, "sample_count": value.sample_count}
    for name, kind in _CLASSES.items():
        if isinstance(value, kind):
            names = [field.name for field in fields(kind)] if is_dataclass(kind) else kind._fields
            encoded = {field: _encode_value(getattr(value, field), arrays) for field in names}
            return {"class": name, "fields": encoded}
    if isinstance(value, dict):
        return {"mapping": value}
    return [_encode_value(item, arrays) for item in value] if isinstance(value, list) else value


def _decode_value(value: Any, archive: Any, stores: dict[str, TileStore]) -> Any:
    match value:
        case {"array": name}:
            return archive[name]
        case {"tiles": name, "sample_count": count}:
            if name not in stores:
                stores[name] = TileStore.from_bytes(count, archive[name])
            return stores[name]
        case {"class": name, "fields": encoded}:
            decoded = {key: _decode_value(item, archive, stores) for key, item in encoded.items()}
            return _CLASSES[name](**decoded)
        case {"mapping": mapping}:
            return mapping
        case list():
            return [_decode_value(item, archive, stores) for item in value]
    return value


def _read_file(path: PathLike) -> _SavedNulls:
    file = Path(path).open("rb")  # noqa: SIM115
    try:
        with file, np.load(file, allow_pickle=False) as archive:
            metadata = json.loads(archive["metadata"].tobytes())
            version = metadata["version"] if metadata["format"] == _FORMAT else None
            saved = _decode_value(metadata["content"], archive, {}) if version == _VERSION else None
    except MemoryError:
        raise
    except Exception:  # zipfile and NumPy raise errors of a dozen types for corrupt bytes
        version = saved = None
    if isinstance(saved, _SavedNulls):
        return saved
    if version is None or version == _VERSION:
        raise ValueError(f"{path} is not a complete null model file from --save-null")
    raise ValueError(f"{path} has format version {version}; this huberfit reads {_VERSION}")
