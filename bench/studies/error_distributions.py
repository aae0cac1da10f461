"""Error distributions and designs for the dense estimator's studies. The true intercept is 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

SLOPES = np.array([5.0, -2.0, 0.0, 0.0, 3.0])
type ErrorSampler = Callable[[np.random.Generator, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Distribution:
    errors: ErrorSampler
    symmetric: bool = True
    independent: bool = True
    design: Callable[[np.random.Generator, int], np.ndarray] = lambda rng, n: rng.normal(
        size=(n, 5)
    )

    def sample(self, rng, n):
        X = self.design(rng, n)
        slopes = np.resize(SLOPES, X.shape[1])
        return X, 1 + X @ slopes + self.errors(rng, X), slopes


def draw_normal(rng, X):
    return rng.normal(size=len(X))


def make_t_sampler(df):
    return lambda rng, X: rng.standard_t(df, len(X))


def make_log_normal_sampler(sigma):
    return lambda rng, X: rng.lognormal(0, sigma, len(X)) - np.exp(sigma**2 / 2)


def make_contaminated_sampler(fraction, draw_shift, draw_base=draw_normal):
    return lambda rng, X: draw_base(rng, X) + (rng.random(len(X)) < fraction) * draw_shift(rng, X)


def make_heteroscedastic_sampler(draw_base):
    return lambda rng, X: draw_base(rng, X) * np.exp(X[:, 0] / 2)


def draw_correlated_design(rng, n):
    return 0.3 * rng.normal(size=(n, 5)) + rng.normal(size=(n, 1))


def draw_genotype_design(rng, n):
    return rng.binomial(2, [0.1, 0.2, 0.3, 0.4, 0.5], (n, 5)) - np.array([0.2, 0.4, 0.6, 0.8, 1])


STANDARD = {
    "N(0, 4)": Distribution(lambda rng, X: 2 * draw_normal(rng, X)),
    "t, 1.5 d.f.": Distribution(make_t_sampler(1.5)),
    "t, 3 d.f.": Distribution(make_t_sampler(3)),
    "log-normal, σ = 1": Distribution(make_log_normal_sampler(1), False),
    "log-normal, σ = 2": Distribution(make_log_normal_sampler(2), False),
    "10% moved by ±10⁴": Distribution(
        make_contaminated_sampler(0.1, lambda rng, X: rng.choice([-1e4, 1e4], len(X)))
    ),
    "5% moved by +10⁴": Distribution(make_contaminated_sampler(0.05, lambda rng, X: 1e4), False),
    "the same where x₁ > 0": Distribution(
        make_contaminated_sampler(0.1, lambda rng, X: 1e4 * (X[:, 0] > 0)), False, False
    ),
    "10% of signals flipped": Distribution(
        make_contaminated_sampler(0.1, lambda rng, X: -2 * X @ SLOPES), False, False
    ),
    "log-normal × exp(x₁/2)": Distribution(
        make_heteroscedastic_sampler(make_log_normal_sampler(1)), False, False
    ),
}
ADDITIONAL = {
    "uniform": Distribution(lambda rng, X: rng.uniform(-2, 2, len(X))),
    "Laplace": Distribution(lambda rng, X: rng.laplace(size=len(X))),
    "Cauchy": Distribution(make_t_sampler(1)),
    "t, 8 d.f.": Distribution(make_t_sampler(8)),
    "exponential": Distribution(lambda rng, X: rng.exponential(size=len(X)) - 1, False),
    "Pareto, shape 2.2": Distribution(lambda rng, X: rng.pareto(2.2, len(X)) - 1 / 1.2, False),
    "two humps at ±2": Distribution(
        lambda rng, X: draw_normal(rng, X) + rng.choice([-2, 2], len(X))
    ),
    "5% moved by +20": Distribution(make_contaminated_sampler(0.05, lambda rng, X: 20), False),
    "5% moved by U(0, 10⁴)": Distribution(
        make_contaminated_sampler(0.05, lambda rng, X: rng.uniform(0, 1e4, len(X))), False
    ),
    "30% moved by N(0, 100²)": Distribution(
        make_contaminated_sampler(0.3, lambda rng, X: 100 * draw_normal(rng, X))
    ),
    "normal × exp(x₁/2)": Distribution(make_heteroscedastic_sampler(draw_normal), True, False),
    "t₃ × exp(x₁/2)": Distribution(make_heteroscedastic_sampler(make_t_sampler(3)), True, False),
    "t₃, correlated columns": Distribution(make_t_sampler(3), design=draw_correlated_design),
    "t₃, genotype columns": Distribution(make_t_sampler(3), design=draw_genotype_design),
    "normal, t₃ columns": Distribution(
        draw_normal, design=lambda rng, n: rng.standard_t(3, (n, 5))
    ),
    "normal, 30 columns": Distribution(draw_normal, design=lambda rng, n: rng.normal(size=(n, 30))),
    "t₃, 30 columns": Distribution(
        make_t_sampler(3), design=lambda rng, n: rng.normal(size=(n, 30))
    ),
}
# No constant of tau="auto" was chosen on these.
HELD_OUT = {
    "logistic": Distribution(lambda rng, X: rng.logistic(size=len(X))),
    "Gumbel": Distribution(lambda rng, X: rng.gumbel(size=len(X)) - np.euler_gamma, False),
    "inverse Gaussian": Distribution(lambda rng, X: rng.wald(1, 1, len(X)) - 1, False),
    "Weibull, shape ½": Distribution(lambda rng, X: rng.weibull(0.5, len(X)) - 2, False),
    "inverse Gaussian × exp(x₁/2)": Distribution(
        make_heteroscedastic_sampler(lambda rng, X: rng.wald(1, 1, len(X)) - 1), False, False
    ),
    "8% moved by N(−10, 4)": Distribution(
        make_contaminated_sampler(0.08, lambda rng, X: rng.normal(-10, 2, len(X))), False
    ),
}
ERROR_DISTRIBUTIONS = STANDARD | ADDITIONAL | HELD_OUT
