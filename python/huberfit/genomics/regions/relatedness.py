"""Related samples: their detection from the genotypes, and the mixed model of a cis window."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._calibration.threshold_spec import ThresholdSpec
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list, require_choice
from huberfit.genomics.association.null_model import NullFit, PseudoResponseFit
from huberfit.genomics.genotypes import (
    ChromosomeSet,
    Genotypes,
    InputOptions,
    is_path_list,
    open_genotypes,
)
from huberfit.genomics.mixed_model.fitting import fit_mixed_models
from huberfit.genomics.mixed_model.information import solve_information
from huberfit.genomics.mixed_model.kinship import Kinship
from huberfit.genomics.mixed_model.markers import (
    Markers,
    find_model_variants,
    load_markers,
)
from huberfit.genomics.samples.phenotype_bed import Phenotypes

_MIN_MARKERS, _DETECTION_MARKERS = 100, 1280
_MARKERS_PER_SAMPLE, _MODEL_MARKER_RANGE = 20, (20_000, 200_000)
# At a heritability of 0.5, less than this inflates χ² by under 2%.
_MIN_RELATEDNESS, _MIN_Z_SCORE = 0.04, 4


class VariantInformation(NamedTuple):
    """Exact score variances, for cohorts in which they differ much between variants."""

    kinship: Kinship
    marker_group: int

    def compute_factors(self, fit: PseudoResponseFit, dosages: Floats) -> Floats:
        """Return each variant's gᵀPg, relative to the mean that `fit` assumes."""
        adjusted, groups = (
            self.kinship.remove_covariates(dosages),
            [self.marker_group] * len(dosages),
        )
        ratios = solve_information(self.kinship, adjusted, groups, np.array([fit.kinship_ratio]))
        return np.asarray(ratios[0] / fit.information_ratio)


@dataclass(frozen=True)
class KinshipModel:
    markers: Markers
    chromosome_set: ChromosomeSet

    def fit_nulls(
        self,
        phenotypes: Phenotypes,
        rows: NDArray[np.intp],
        basis: Floats,
        Y: Floats,
        tau: ThresholdSpec,
    ) -> tuple[list[NullFit | str], VariantInformation | None]:
        """Fit the columns of `Y`, leaving out the markers of the chromosome or segment tested."""
        group = self._find_marker_group(phenotypes)
        kinship = Kinship(self.markers, rows, basis)
        fits, ratios = fit_mixed_models(kinship, basis, Y, tau, lambda: None, [group])
        information = VariantInformation(kinship, group) if ratios and ratios.is_variable else None
        return [fit or "collapsed" for fit in fits], information

    def compute_inflation(
        self, phenotypes: Phenotypes, rows: NDArray[np.intp], vectors: Floats
    ) -> Floats:
        """Return vᵀKv/vᵀv for each row v: the factor by which relatedness multiplies the variance
        of its product with a variant, whatever the distribution of v."""
        kinship = Kinship(self.markers, rows, np.full((len(rows), 1), len(rows) ** -0.5))
        values, groups = kinship.remove_covariates(vectors), [self._find_marker_group(phenotypes)]
        products = kinship.multiply_transposed(values, groups * len(values), precise=True)
        marker_count = kinship.count_markers(groups)[0]
        return np.asarray(np.vecdot(products, products) / np.vecdot(values, values) / marker_count)

    def _find_marker_group(self, phenotypes: Phenotypes) -> int:
        key = self.chromosome_set.normalise(phenotypes.chromosomes[0])
        position = np.median(phenotypes.starts, keepdims=True).astype(np.int64)
        return int(self.markers.partition.assign_groups(key, position, position)[0])


def open_model_genotypes(
    genotypes: Genotypes, source: Any, model: str, model_genotypes: Any, options: InputOptions
) -> Genotypes | None:
    """Open the markers of the kinship, which `chr` and `extract` do not restrict."""
    require_choice("model", model, ["auto", "mixed", "linear"])
    if model == "linear":
        if model_genotypes is not None:
            raise ValueError("model='linear' does not use model_genotypes")
        return None
    if isinstance(model_genotypes, Genotypes):
        return model_genotypes
    if model_genotypes is not None:
        return open_genotypes(model_genotypes, options=InputOptions(chr_set=options.chr_set))
    if is_path_list(source) and (options.chr is not None or options.extract is not None):
        return open_genotypes(source, options=replace(options, chr=None, extract=None))
    return genotypes


def select_kinship_model(
    genotypes: Genotypes, samples: NDArray[np.intp], basis: Floats, source: Genotypes, force: bool
) -> KinshipModel | None:
    """Return the model from the markers in `source` if the samples are related, or if `force`."""
    indices = _locate_samples(genotypes, samples, source)
    variants = find_model_variants(source)
    if not force:
        relatedness, error = estimate_relatedness(source, indices, variants, basis)
        if relatedness < max(_MIN_RELATEDNESS, _MIN_Z_SCORE * error):
            return None
        warnings.warn(
            f"the samples are related or structured beyond the covariates (relatedness "
            f"{relatedness:.2f}), so the tests allow for kinship; --model linear does not",
            stacklevel=2,
        )
    count = int(np.clip(_MARKERS_PER_SAMPLE * len(samples), *_MODEL_MARKER_RANGE))
    markers = load_markers(source, indices, _thin_evenly(variants, count))
    if len(markers) < _MIN_MARKERS:
        raise ValueError(
            f"{source.name} has {len(markers)} common variants, too few for the mixed model; "
            "give --model-genotypes, or --model linear"
        )
    return KinshipModel(markers, source.chromosome_set)


def estimate_relatedness(
    genotypes: Genotypes, samples: NDArray[np.intp], variants: NDArray[np.intp], basis: Floats
) -> tuple[float, float]:
    """Return the mean over samples i of Σ_{j≠i} K_ij², and its standard error without relatives.

    It equals df·mean(r²) − 1 over pairs of unlinked markers, here one from each end of the genome.
    Times the heritability, it is the inflation of the linear model's χ².
    """
    markers = load_markers(genotypes, samples, _thin_evenly(variants, _DETECTION_MARKERS))
    if _MIN_MARKERS // 2 < len(markers) < _DETECTION_MARKERS // 4 < len(variants) // 4:
        # Most variants are rare.
        count = _DETECTION_MARKERS**2 // len(markers)
        markers = load_markers(genotypes, samples, _thin_evenly(variants, count))
    if len(markers) < _MIN_MARKERS or markers.is_single_locus():
        return 0.0, np.inf
    kinship, count = Kinship(markers, np.arange(len(samples)), basis), 2 * len(markers) // 5
    order, ends = np.argsort(markers.groups, kind="stable"), []  # by chromosome or segment
    for indices in (order[:count], order[-count:]):
        values = kinship.copy_markers(indices)
        norms = np.linalg.norm(values, axis=1, keepdims=True)
        ends.append((values / np.maximum(norms, 1e-6))[norms[:, 0] > 0.1])
    first, last = ends
    between, *within = (
        float(np.square(left @ right.T).mean()) - 1 / kinship.df
        for left, right in [(first, last), (first, first), (last, last)]
    )
    return kinship.df * between, float(np.sqrt(2 * abs(within[0] * within[1])))


def _locate_samples(
    genotypes: Genotypes, samples: NDArray[np.intp], source: Genotypes
) -> NDArray[np.intp]:
    """Return the indices in `source` of these samples of `genotypes`."""
    if source is genotypes or not (source.sample_ids and genotypes.sample_ids):
        if source.n_samples != genotypes.n_samples:
            raise ValueError(f"{source.name} has other samples than the genotypes, and no IDs")
        return samples
    indices = source.sample_ids.find_rows(genotypes.sample_ids, source.name)[samples]
    if absent := [genotypes.sample_ids.parts["IID"][k] for k in samples[indices < 0].tolist()]:
        raise ValueError(
            f"{source.name} lacks the samples {format_name_list(absent)}; --remove leaves them out"
        )
    return indices


def _thin_evenly(variants: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    count = min(count, len(variants))
    return variants[np.arange(count) * len(variants) // max(count, 1)]
