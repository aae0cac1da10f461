"""Fits of phenotypes without any variant, and the scanners that test variants against them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
from numpy.typing import NDArray

from huberfit._calibration.threshold_spec import SCAN_RULES, TauRule, ThresholdSpec, parse_tau
from huberfit._core.association import (
    NullModel,
    Scanner,
    make_huber_null,
    make_pseudo_response_null,
)
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import MadRule
from huberfit._parallel.threads import parallel_map
from huberfit._utils.arrays import Floats, as_design
from huberfit._utils.validation import check_number, require_choice
from huberfit.genomics.association.adaptive_score import CovariateModel, EstimatingFunction
from huberfit.genomics.association.covariates import compute_covariate_basis

type Rows = slice | NDArray[np.intp]

HIT_P_VALUE = 1e-4
_FAILURES = {
    "collapsed": "most values are tied, or the covariates explain them, so the scale is zero",
    "too_few_samples": "there are too few samples for the covariates",
    "no_variants": "every variant of the window is too rare, or constant after the covariates",
    "not_converged": "the fit did not converge",
}


def describe_failure(status: str) -> str:
    """Why a phenotype with this status has no result."""
    return _FAILURES[status]


def parse_refit_limit(refit: str | float) -> float:
    """The largest p-value whose effect is refitted, for "hits", "all", "none" or a number."""
    if not isinstance(refit, str):
        return check_number("refit", refit, 0, 1, ends="[]")
    limits = {"hits": HIT_P_VALUE, "all": 1.0, "none": 0.0}
    require_choice("refit", refit, limits)
    return limits[refit]


@dataclass(frozen=True)
class ScanOptions:
    """As ScanOptions in scanner.hpp."""

    refit_below: float = HIT_P_VALUE
    report_below: float = 1.0
    min_frequency: float = 0.0
    min_count: float = 0.0
    unequal_variances: bool = False


@dataclass(frozen=True)
class HuberFit:
    """Huber's regression on the covariates, at a given tau or at that of the MAD rule."""

    residuals: Floats
    tau: float
    uses_mad_rule: bool

    @property
    def name(self) -> str:
        return "Huber's score" if self.tau < np.inf else "least squares"

    def compute_scores(self) -> Floats:
        return np.clip(self.residuals, -self.tau, self.tau)

    def make_null(
        self,
        basis: Floats,
        rows: Rows = slice(None),
        group: int = -1,
        strata: NDArray[np.int8] | None = None,
    ) -> NullModel:
        return make_huber_null(basis, self.residuals[rows], self.tau, self.uses_mad_rule)


@dataclass(frozen=True)
class PseudoResponseFit:
    """An estimating function, and for a mixed model its solutions with each group of markers left
    out. The last solution leaves none out."""

    function: EstimatingFunction
    solutions: NDArray[np.float32] | None = None  # P·y*, a row per group
    variance_ratios: Floats = field(default_factory=lambda: np.ones(1))
    information_ratio: float = 1.0
    kinship_ratio: float = 0.0  # δ, in the pseudo-response's covariance σ²(I + δK)
    heritability: float = 0.0  # of the trait, on the scale that is tested

    @property
    def name(self) -> str:
        return self.function.name

    def compute_scores(self, group: int = -1) -> Floats:
        if self.solutions is None:
            return self.function.evaluate()
        return np.array(self.solutions[group], dtype=float)

    def make_null(
        self,
        basis: Floats,
        rows: Rows = slice(None),
        group: int = -1,
        strata: NDArray[np.int8] | None = None,
    ) -> NullModel:
        """For these `rows`, whose covariates `basis` spans. Samples with the same label in `strata`
        are scaled to the same variance."""
        function, scale = self.function, self.function.scale
        scores = self.compute_scores(group)[rows]
        if strata is not None and function.tau < np.inf:
            scores -= basis @ (scores @ basis)
            labels = np.unique(strata, return_inverse=True)[1]
            variances = (np.bincount(labels, scores**2) + scores.var()) / (np.bincount(labels) + 1)
            weights = variances[labels] ** -0.5
            scores *= weights / weights.mean()
        return make_pseudo_response_null(
            basis,
            scale * scores,
            scale * function.trait[rows],
            scale * function.residuals[rows],
            function.weights[rows],
            (scale * function.transform.knots, scale * function.transform.values),
            (scale * function.psi.knots, scale * function.psi.values),
            self.information_ratio,
            self.variance_ratios[-1 if self.solutions is None else group],
            scale * function.tau,
            function.clipped_fraction,
        )


type NullFit = HuberFit | PseudoResponseFit


def fit_linear_nulls(
    basis: Floats, Y: Floats, tau: ThresholdSpec, n_jobs: int | None = None
) -> list[NullFit | str]:
    """For each column of Y, which is complete: its fit on `basis`, or the status of a failure."""
    if len(Y) <= basis.shape[1] + 1:
        return ["too_few_samples"] * Y.shape[1]
    if tau is TauRule.AUTO:
        functions = map(CovariateModel(basis).fit_function, np.ascontiguousarray(Y.T))
        return [PseudoResponseFit(each) if each else "collapsed" for each in functions]
    problem = RegressionProblem(as_design(basis[:, 1:], fit_intercept=True))

    def fit_huber(y: Floats) -> NullFit | str:
        fit = problem.solve(y, HUBER, MadRule() if isinstance(tau, TauRule) else tau)
        result = HuberFit(fit.residuals, fit.tau, tau is TauRule.MAD)
        if not fit.tau or not np.abs(fit.residuals).max() > 1e-12 * np.ptp(y):
            return "collapsed"
        return result if fit.converged else "not_converged"

    return parallel_map(
        fit_huber, list(np.ascontiguousarray(Y.T)), n_jobs if Y.size > 1e6 else None
    )


def make_scanner(
    basis: Floats, nulls: Sequence[NullModel], samples: NDArray[np.intp], options: ScanOptions
) -> Scanner:
    """For blocks that hold the rows of `basis` at the indices `samples`."""
    return Scanner(basis, nulls, samples, **asdict(options))


@dataclass(frozen=True)
class NullModels:
    """Fits on the covariates alone, of phenotypes that share their samples."""

    basis: Floats  # samples × coefficients, orthonormal, with the intercept first
    fits: list[NullFit | str]

    @classmethod
    def fit(cls, covariates: Floats, Y: Floats, tau: str | float = "mad") -> NullModels:
        """Y is samples × phenotypes, and complete."""
        basis = compute_covariate_basis(covariates)
        return cls(basis, fit_linear_nulls(basis, Y, parse_tau(tau, SCAN_RULES)))

    @property
    def status(self) -> NDArray[np.str_]:
        """Why each phenotype has no test, or "ok"."""
        return np.array([fit if isinstance(fit, str) else "ok" for fit in self.fits])

    @property
    def psi(self) -> Floats:
        """The score vectors, phenotypes × samples; zero where the fit failed."""
        zeros = np.zeros(len(self.basis))
        return np.array([zeros if isinstance(f, str) else f.compute_scores() for f in self.fits])

    @property
    def residuals(self) -> Floats:
        """Of Huber's regression, phenotypes × samples; zero where there is none."""
        zeros = np.zeros(len(self.basis))
        return np.array([f.residuals if isinstance(f, HuberFit) else zeros for f in self.fits])

    def test(
        self,
        phenotype: int,
        dosages: Floats,
        adjusted_squares: Floats | None = None,
        refit_below: float = HIT_P_VALUE,
    ) -> NDArray[np.void]:
        """A record for each row of `dosages`, in which NaN is a missing call.

        `adjusted_squares`, each complete row's sum of squares after the covariates, saves
        computing them again.
        """
        if isinstance(fit := self.fits[phenotype], str):
            raise ValueError(f"phenotype {phenotype} cannot be tested: {describe_failure(fit)}")
        samples, options = np.arange(len(self.basis)), ScanOptions(refit_below)
        scanner = make_scanner(self.basis, [fit.make_null(self.basis)], samples, options)
        return scanner.scan_dosages(dosages.T, None, adjusted_squares).view(np.recarray)
