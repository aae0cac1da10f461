"""RANSAC, Theil-Sen, LTS, S, MM and M-estimation against scikit-learn, robustbase and statsmodels.

Rivals make as many trials as huberfit. Errors are Student t with 2.1 degrees of freedom.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn import linear_model

import huberfit
from bench.harness import Case, Implementation, RImplementation

SEED_COUNT = 10


class Problem(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray
    true_coef: np.ndarray

    def compute_error(self, coef: np.ndarray) -> float:
        return float(np.linalg.norm(coef - self.true_coef))

    def wrap_r_call(self, name: str, package: str, call: str, **options: Any) -> RImplementation:
        return RImplementation(name, package, call, {"X": self.X, "y": self.y}, **options)

    def wrap_estimator(self, name: str, model: Any, **options: Any) -> Implementation:
        return Implementation(name, lambda: get_coefficients(model.fit(self.X, self.y)), **options)

    def wrap_estimator_over_seeds(self, name: str, model: Any, **options: Any) -> Implementation:
        """Average over SEED_COUNT seeds, for an estimator whose iteration count is random."""

        def fit_each_seed() -> list[np.ndarray]:
            models = (model.set_params(random_state=seed) for seed in range(SEED_COUNT))
            return [get_coefficients(seeded_model.fit(self.X, self.y)) for seeded_model in models]

        def compute_mean_error(fits: list[np.ndarray]) -> float:
            return float(np.mean([self.compute_error(coef) for coef in fits]))

        return Implementation(
            name,
            fit_each_seed,
            compute_error=compute_mean_error,
            time_factor=1 / SEED_COUNT,
            **options,
        )


def get_coefficients(model: Any) -> np.ndarray:
    linear = model.estimator_ if isinstance(model, linear_model.RANSACRegressor) else model
    return np.append(linear.intercept_, linear.coef_)


def simulate_problem(n: int, d: int, outliers: float = 0.1, dummies: int = 0) -> Problem:
    rng = np.random.default_rng(n + d)
    X = rng.standard_normal((n, d))
    X[:, :dummies] = rng.integers(dummies + 1, size=(n, 1)) == np.arange(dummies)
    true_coef = rng.standard_normal(d + 1)
    y = true_coef[0] + X @ true_coef[1:] + rng.standard_t(2.1, n)
    y[rng.random(n) < outliers] += 30
    name = f"{n:,} × {d}, {outliers:.0%} outliers" + f", {dummies} dummies" * bool(dummies)
    return Problem(name, X, y, true_coef)


def make_ransac_case(problem: Problem, target: float) -> Case:
    subject = problem.wrap_estimator_over_seeds("huberfit", huberfit.RANSACRegressor())
    rival = problem.wrap_estimator_over_seeds(
        "scikit-learn", linear_model.RANSACRegressor(), target=target
    )
    return Case(f"RANSAC, {problem.name}", subject, [rival], error_name="coefficient error")


def make_theil_sen_case(problem: Problem, target: float) -> Case:
    subject = problem.wrap_estimator("huberfit", huberfit.TheilSenRegressor())
    rival = problem.wrap_estimator(
        "scikit-learn", linear_model.TheilSenRegressor(random_state=0), target=target
    )
    return Case(
        f"Theil-Sen, {problem.name}", subject, [rival], problem.compute_error, "coefficient error"
    )


def make_median_slope_case(problem: Problem) -> Case:
    def fit_scipy_slope() -> np.ndarray:
        slope, intercept, *_ = stats.theilslopes(problem.y, problem.X[:, 0], method="joint")
        return np.array([intercept, slope])

    case = make_theil_sen_case(problem, 2)
    case.rivals = [*case.rivals, Implementation("scipy theilslopes", fit_scipy_slope, 2)]
    return case


def make_lts_case(problem: Problem, target: float) -> Case:
    n, p = len(problem.y), len(problem.true_coef)

    def fit_huberfit() -> np.ndarray:
        model = huberfit.LTSRegressor().fit(problem.X, problem.y)
        return np.append(model.raw_intercept_, model.raw_coef_)

    def compute_objective(coef: np.ndarray) -> float:
        squares = (problem.y - coef[0] - problem.X @ coef[1:]) ** 2
        return float(np.sort(squares)[: (n + p + 1) // 2].sum())

    call = "ltsReg(X, y, mcd = FALSE)"
    rival = problem.wrap_r_call(
        "ltsReg", "robustbase", call, result="fit$raw.coefficients", target=target
    )
    return Case(
        f"LTS, {problem.name}",
        Implementation("huberfit", fit_huberfit),
        [rival],
        compute_objective,
        "trimmed squares",
    )


def make_mm_case(problem: Problem, target: float) -> Case:
    subject = Implementation(
        "huberfit", lambda: [huberfit.MMRegressor().fit(problem.X, problem.y).scale_]
    )
    # MMRegressor.fit defers the covariance matrix, so lmrob does not compute it either.
    rival = problem.wrap_r_call(
        "lmrob", "robustbase", 'lmrob(y ~ X, cov = "none")', result="fit$scale", target=target
    )
    return Case(f"MM, {problem.name}", subject, [rival], lambda scale: scale[0], "S-scale")


def make_s_case(problem: Problem) -> Case:
    subject = Implementation(
        "huberfit", lambda: [huberfit.SEstimator().fit(problem.X, problem.y).scale_]
    )
    call = "lmrob.S(cbind(1, X), y, lmrob.control())"
    rival = problem.wrap_r_call("lmrob.S", "robustbase", call, result="fit$scale", target=2)
    return Case(f"S, {problem.name}", subject, [rival], lambda scale: scale[0], "S-scale")


def make_absolute_loss_case(problem: Problem) -> Case:
    def compute_objective(coef: np.ndarray) -> float:
        return float(np.abs(problem.y - coef[0] - problem.X @ coef[1:]).mean())

    rivals = [
        problem.wrap_r_call(f"rq.fit, {method}", "quantreg", call, target=2)
        for method in (["br", "fn"] if len(problem.y) <= 1000 else ["fn", "pfn"])
        for call in [f'rq.fit(cbind(1, X), y, method = "{method}")']
    ]
    subject = problem.wrap_estimator("huberfit", huberfit.MEstimator("absolute"))
    return Case(f"absolute loss, {problem.name}", subject, rivals, compute_objective, "objective")


def make_mcd_case(problem: Problem) -> Case:
    from huberfit.robust import robust_distances

    subject = Implementation("huberfit", lambda: robust_distances(problem.X))
    call = "covMcd(X, alpha = 0.75)"
    rival = problem.wrap_r_call("covMcd", "robustbase", call, result="sqrt(fit$mah)", target=2)
    n, d = problem.X.shape

    def compute_flagged_fraction(distances: np.ndarray) -> float:
        return float(np.mean(distances**2 > stats.chi2.ppf(0.975, d)))

    return Case(
        f"MCD distances, {n:,} × {d}",
        subject,
        [rival],
        compute_flagged_fraction,
        "clean rows flagged",
    )


def make_bisquare_case(problem: Problem, target: float) -> Case:
    def fit_statsmodels() -> np.ndarray:
        import statsmodels.api as sm

        return (
            sm.RLM(problem.y, sm.add_constant(problem.X), sm.robust.norms.TukeyBiweight())
            .fit()
            .params
        )

    rivals = [
        Implementation(
            "statsmodels RLM",
            fit_statsmodels,
            target,
            requirement="statsmodels",
        ),
        problem.wrap_r_call("rlm", "MASS", "rlm(cbind(1, X), y, psi = psi.bisquare)", target=2),
    ]
    subject = problem.wrap_estimator("huberfit", huberfit.MEstimator("bisquare"))
    return Case(
        f"bisquare M, {problem.name}", subject, rivals, problem.compute_error, "coefficient error"
    )


def make_joint_scale_case(problem: Problem) -> Case:
    subject = problem.wrap_estimator("huberfit", huberfit.MEstimator(scale="joint", alpha=1e-4))
    rival = problem.wrap_estimator("scikit-learn", linear_model.HuberRegressor(), target=2)
    return Case(
        f"joint scale, {problem.name}", subject, [rival], problem.compute_error, "coefficient error"
    )


def generate_cases(data_directory: Path | None) -> Iterator[Case]:
    medium, small = simulate_problem(10_000, 10), simulate_problem(100, 3)
    yield make_ransac_case(medium, 10)
    yield make_theil_sen_case(medium, 30)
    yield make_mm_case(medium, 3)
    yield make_lts_case(medium, 3)
    yield make_bisquare_case(simulate_problem(100_000, 50), 50)
    yield make_ransac_case(simulate_problem(10_000, 10, outliers=0), 10)
    for problem in [
        small,
        simulate_problem(1000, 30, outliers=0.05),
        simulate_problem(40_000, 4, outliers=0.3),
    ]:
        yield from [
            make_ransac_case(problem, 2),
            make_theil_sen_case(problem, 2),
            make_mm_case(problem, 2),
            make_lts_case(problem, 2),
        ]
    yield make_mm_case(simulate_problem(1000, 15, dummies=12), 2)
    yield make_median_slope_case(simulate_problem(3000, 1))
    yield from [
        make_bisquare_case(small, 2),
        make_joint_scale_case(small),
        make_joint_scale_case(medium),
        make_mcd_case(small),
        make_mcd_case(medium),
    ]
    yield from [make_s_case(small), make_s_case(medium)]
    yield from map(
        make_absolute_loss_case,
        [small, simulate_problem(1000, 30), medium, simulate_problem(200_000, 10)],
    )
