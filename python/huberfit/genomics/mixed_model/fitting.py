"""The robust mixed model: a Gaussian one, fitted to a pseudo-response.

With m the prediction of each sample from all others, the pseudo-response is y* = m + φ(y − m).
φ has a mean slope of 1, so y* has the trait's effects, and to first order does not depend on m.
That is why m may use the markers that are later tested.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from huberfit._calibration.threshold_spec import ThresholdSpec
from huberfit._utils.arrays import Floats
from huberfit.genomics.association.adaptive_score import (
    Candidate,
    CovariateModel,
    EstimatingFunction,
)
from huberfit.genomics.association.null_model import PseudoResponseFit
from huberfit.genomics.association.score_function import compute_knots
from huberfit.genomics.mixed_model.information import InformationRatios, calibrate_information
from huberfit.genomics.mixed_model.kinship import Kinship
from huberfit.genomics.mixed_model.leave_out import solve_without_groups
from huberfit.genomics.mixed_model.reml import GaussianFits, Reml

_WORKSPACE_BYTES = 2**26


class MixedFits(NamedTuple):
    fits: list[PseudoResponseFit | None]  # None where the covariates determine the trait
    information: InformationRatios | None


def fit_mixed_models(
    kinship: Kinship,
    basis: Floats,
    Y: Floats,
    tau: ThresholdSpec,
    advance: Callable[[], object],
    groups: Sequence[int] = (),
) -> MixedFits:
    """For each column of Y, which is complete. `advance` is called twice per trait.

    The fits have a solution for each of `groups` left out; by default every group, then none.
    """
    groups = groups or range(len(kinship.markers.excluded))
    model, reml, n = CovariateModel(basis), Reml(kinship), len(Y)
    candidates = [model.fit_candidates(y, tau) for y in np.ascontiguousarray(Y.T)]
    if not (usable := [index for index, each in enumerate(candidates) if each]):
        return MixedFits([None] * len(candidates), None)
    functions, parts = list[EstimatingFunction](), list[GaussianFits]()
    for batch in _split_batches(len(usable), 100 * n + 8 * len(kinship.markers)):
        selected = [candidates[index] for index in usable[batch]]
        batch_functions, gaussian = _fit_pseudo_responses(model, reml, selected, tau)
        functions += batch_functions
        parts.append(gaussian)
        for _ in selected:
            advance()
    responses, ratios, starts, _ = (np.concatenate(field) for field in zip(*parts, strict=True))
    information = calibrate_information(kinship, ratios)

    fits: list[PseudoResponseFit | None] = [None] * len(candidates)
    trait_bytes = 4 * len(groups) * (7 * n + 2 * len(kinship.markers))
    for batch in _split_batches(len(usable), trait_bytes):
        solved = solve_without_groups(
            kinship, responses[batch], ratios[batch], starts[batch], groups
        )
        for k, solutions in enumerate(solved, batch.start):
            # The score's variance is σ²·gᵀPg, with σ² = y*ᵀPy*/df.
            gamma, ratio = float(information.means[k]), float(ratios[k])
            variance_ratios = gamma * (solutions @ responses[k]) / np.vecdot(solutions, solutions)
            heritability = _compute_heritability(model, functions[k], responses[k], ratio)
            fits[usable[k]] = PseudoResponseFit(
                functions[k], solutions, variance_ratios, gamma, ratio, heritability
            )
            advance()
    return MixedFits(fits, information)


def _compute_heritability(
    model: CovariateModel, function: EstimatingFunction, response: Floats, ratio: float
) -> float:
    """The pseudo-response's genetic variance over the trait's variance, less extreme outliers."""
    values = function.unit * function.transform(function.trait)
    if function.tau < np.inf:
        low, high = compute_knots(values)[[0, -1]]
        values = np.clip(values, 2 * low - high, 2 * high - low)
    adjusted = model.remove_covariates(values)
    return min(ratio / (1 + ratio) * float(response @ response / (adjusted @ adjusted)), 1)


def _split_batches(count: int, item_bytes: int) -> list[slice]:
    size = int(np.clip(_WORKSPACE_BYTES // item_bytes, 1, 32))
    size = -(-count // -(-count // size))
    return [slice(start, start + size) for start in range(0, count, size)]


def _fit_pseudo_responses(
    model: CovariateModel, reml: Reml, traits: Sequence[list[Candidate]], tau: ThresholdSpec
) -> tuple[list[EstimatingFunction], GaussianFits]:
    """Two rounds of predicting each sample and estimating φ. The first is on every scale."""

    def fit_responses(
        candidates: list[Candidate], responses: list[Floats], units: list[float]
    ) -> tuple[GaussianFits, list[Floats]]:
        """y − Py/Pᵢᵢ leaves sample i out; the mean diagonal serves as well as the exact one."""
        fits = reml.fit(model.remove_covariates(np.array(responses)))
        diagonals = fits.mean_precisions[:, None] * np.maximum(1 - model.leverages, 1e-3)
        predictions = (np.array(responses) - fits.solutions / diagonals) / np.array(units)[:, None]
        return fits, [c.values - m for c, m in zip(candidates, predictions, strict=True)]

    def run_round(
        candidates: list[Candidate], residuals: list[Floats]
    ) -> tuple[list[EstimatingFunction], GaussianFits, list[Floats]]:
        functions = list(map(model.estimate_function, candidates, residuals, strict=True))
        responses = [
            f.unit * (c.values - f.residuals) + f.evaluate()
            for c, f in zip(candidates, functions, strict=True)
        ]
        return functions, *fit_responses(candidates, responses, [f.unit for f in functions])

    candidates = [candidate for trait in traits for candidate in trait]
    pilots = [c.values - c.residuals + c.influences for c in candidates]
    fits, residuals = fit_responses(candidates, pilots, [1] * len(pilots))
    if tau == np.inf:  # the pilots are the traits themselves
        return list(map(model.estimate_function, candidates, residuals, strict=True)), fits
    remaining = iter(run_round(candidates, residuals)[2])
    candidates, residuals = [], []
    for trait in traits:
        errors = list(islice(remaining, len(trait)))
        best = model.select_scale(trait, errors)
        candidates.append(trait[best])
        residuals.append(errors[best])
    return run_round(candidates, residuals)[:2]
