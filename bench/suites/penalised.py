"""Penalised paths and cross-validation.

glmnet fits least squares, which is an easier problem, and its optimality error is that of the
least-squares objective.
"""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold

from bench import wide_data
from bench.baselines.cd import fit_cd_path
from bench.baselines.lamm import fit_lamm_path
from bench.baselines.optimality import (
    compute_group_path_optimality_error,
    compute_path_optimality_error,
)
from bench.documents import simulate_word_counts
from bench.harness import Case, Implementation, RImplementation
from huberfit import HuberLassoCV, huber_path
from huberfit.datasets import draw_errors, make_regression

TAU = 2.0
ERROR_NAME = "optimality / alpha"


def simulate_regression(rows, features, correlation=0.5):
    return make_regression(rows, features, informative=10, correlation=correlation, errors="t2.1")[
        :2
    ]


def fit_huberfit_path(X, y, alphas, **options):
    path = huber_path(X, y, tau=TAU, alphas=alphas, standardize=False, **options)
    return path.coefs, path.intercepts


def to_column_major(X):
    """Convert to skglm's layout once, so that it does not copy X at every alpha."""
    return X if sparse.issparse(X) else np.asfortranarray(X)


def fit_skglm_path(X, y, alphas, l1_ratio, tau=TAU, concave=False, tol=1e-6):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    solver = solvers.AndersonCD(tol=tol, warm_start=True, max_iter=200)
    model = GeneralizedLinearEstimator(datafits.Huber(tau), solver=solver)
    fits = []
    for alpha in alphas:
        if concave:
            model.penalty = penalties.MCPenalty(alpha, 3.0)
        elif l1_ratio == 1:
            model.penalty = penalties.L1(alpha)
        else:
            model.penalty = penalties.L1_plus_L2(alpha, l1_ratio)
        model.fit(X, y)
        fits.append(np.append(model.intercept_, model.coef_))
    return np.transpose(fits)[1:], np.transpose(fits)[0]


def wrap_glmnet_path(X, y, alpha_count, eps, target):
    def compute_error(result):
        table = result.reshape(-1, X.shape[1] + 2).T
        return compute_path_optimality_error(X, y, table[2:], table[1], table[0], np.inf)

    call = f"glmnet(X, y, nlambda={alpha_count}, lambda.min.ratio={eps}, standardize=FALSE)"
    result = "rbind(fit$lambda, as.matrix(coef(fit)))"
    arrays = {"X": X, "y": y}
    return RImplementation(
        "glmnet", "glmnet", call, arrays, result, target=target, compute_error=compute_error
    )


def make_path_case(name, X, y, alpha_count, eps, make_rivals, l1_ratio=1.0, **options):
    """`make_rivals(alphas)` returns the rival implementations."""
    alphas = huber_path(X, y, tau=TAU, alphas=1, l1_ratio=l1_ratio, standardize=False).alphas
    alphas = alphas * np.geomspace(1, eps, alpha_count)
    subject = Implementation(
        "huberfit", partial(fit_huberfit_path, X, y, alphas, l1_ratio=l1_ratio, **options)
    )
    return Case(
        name,
        subject,
        make_rivals(alphas),
        lambda fits: compute_path_optimality_error(X, y, *fits, alphas, TAU, l1_ratio),
        ERROR_NAME,
    )


def make_skglm_path_case(
    name, X, y, alpha_count=50, eps=0.05, l1_ratio=1.0, target=2, other_rivals=()
):
    def make_rivals(alphas):
        run = partial(fit_skglm_path, to_column_major(X), y, alphas, l1_ratio)
        return [Implementation("skglm", run, target, requirement="skglm"), *other_rivals]

    return make_path_case(name, X, y, alpha_count, eps, make_rivals, l1_ratio)


def make_structured_path_case(name, X, y, size=1, positive=False, eps=0.05):
    """skglm's group solver has no Huber loss, so both sides fit groups by least squares."""
    tau = TAU if size == 1 else np.inf
    options = {"tau": tau, "groups": size if size > 1 else None, "positive": positive}
    fit_path = partial(huber_path, X, y, standardize=False, **options)
    alphas = fit_path(alphas=1).alphas * np.geomspace(1, eps, 50)
    column_major = to_column_major(X)

    def fit_huberfit():
        path = fit_path(alphas=alphas)
        return path.coefs, path.intercepts

    def fit_skglm():
        from skglm import GeneralizedLinearEstimator, GroupLasso, datafits, penalties, solvers

        solver = solvers.AndersonCD(tol=1e-6, warm_start=True, max_iter=200)
        model = GeneralizedLinearEstimator(datafits.Huber(TAU), solver=solver)
        if size > 1:
            model = GroupLasso(size, tol=1e-6, warm_start=True, positive=positive)
        fits = []
        for alpha in alphas:
            if size > 1:
                model.alpha = alpha * np.sqrt(size)
            else:
                model.penalty = penalties.L1(alpha, positive=positive)
            model.fit(column_major, y)
            fits.append(np.append(model.intercept_, model.coef_))
        return np.transpose(fits)[1:], np.transpose(fits)[0]

    return Case(
        name,
        Implementation("huberfit", fit_huberfit),
        [Implementation("skglm", fit_skglm, 2, requirement="skglm")],
        lambda fits: compute_group_path_optimality_error(
            X, y, *fits, alphas, tau, size=size, positive=positive
        ),
        ERROR_NAME,
    )


def generate_structured_cases():
    wide, tall = simulate_regression(300, 3000), simulate_regression(10_000, 100)
    yield make_structured_path_case("positive path 300 × 3,000", *wide, positive=True)
    yield make_structured_path_case("group path 300 × 3,000", *wide, size=5)
    yield make_structured_path_case("positive group path 300 × 3,000", *wide, 5, positive=True)
    yield make_structured_path_case("group path 10,000 × 100", *tall, size=5, eps=1e-3)


def make_numpy_path_case(solver, baseline, target):
    X, y = simulate_regression(200, 2000)

    def make_rivals(alphas):
        return [Implementation(f"NumPy {solver}", partial(baseline, X, y, alphas, TAU), target)]

    name = f'path 200 × 2,000, solver="{solver}"'
    return make_path_case(name, X, y, 20, 0.05, make_rivals, solver=solver, tol=5e-5)


def wrap_cv_glmnet(X, y, target=None):
    call = "cv.glmnet(X, y, nfolds=5)"
    if not sparse.issparse(X):
        return RImplementation("cv.glmnet", "glmnet", call, {"X": X, "y": y}, target=target)
    arrays = {"i": X.indices, "p": X.indptr, "x": X.data, "y": y}
    setup = f"X <- Matrix::sparseMatrix(i + 1, p=p, x=x, dims=c{X.shape})"
    return RImplementation("cv.glmnet", "glmnet", call, arrays, setup=setup, target=target)


def make_glmnet_cv_case(name, X, y, target, **options):
    subject = Implementation("huberfit", lambda: HuberLassoCV(**options).fit(X, y))
    return Case(name, subject, [wrap_cv_glmnet(X, y, target)])


def make_skglm_cv_case(name, X, y, penalty="l1", other_rivals=()):
    """skglm is given the tau that huberfit selects and the alphas it evaluates."""
    model = HuberLassoCV(penalty=penalty, standardize=False)

    def fit_folds():
        alphas = model.alphas_[np.isfinite(model.cv_errors_[model.taus_ == model.tau_][0])]
        fit_path = partial(fit_skglm_path, l1_ratio=1, tau=model.tau_, concave=penalty == "mcp")
        for train, _ in KFold(5, shuffle=True, random_state=0).split(y):
            fit_path(to_column_major(X[train]), y[train], alphas, tol=1e-4 * alphas[-1])

    rival = Implementation("skglm, given tau", fit_folds, 2, requirement="skglm")
    return Case(name, Implementation("huberfit", lambda: model.fit(X, y)), [rival, *other_rivals])


def simulate_sparse_regression(rows, features, density):
    X = sparse.random_array((rows, features), density=density, format="csc", rng=0)
    coef = np.zeros(features)
    coef[:50] = 10
    return sparse.csc_matrix(X), X @ coef + draw_errors("t2.1", rows)


def generate_cases(data_directory):
    X, y = simulate_regression(500, 20_000)
    glmnet = wrap_glmnet_path(X, y, 100, 0.05, target=2.5)
    yield make_skglm_path_case("path 500 × 20,000", X, y, 100, target=25, other_rivals=[glmnet])
    yield make_numpy_path_case("lamm", fit_lamm_path, target=3)
    yield make_numpy_path_case("cd", fit_cd_path, target=30)

    yield make_skglm_path_case("path 50 × 200", *simulate_regression(50, 200))
    yield make_skglm_path_case(
        "path 50,000 × 50", *simulate_regression(50_000, 50), alpha_count=30, eps=1e-3
    )
    yield make_skglm_path_case("path 3,000 × 1,000", *simulate_regression(3000, 1000), eps=0.01)
    yield make_skglm_path_case(
        "path 300 × 3,000, correlation 0.95", *simulate_regression(300, 3000, 0.95)
    )
    yield make_skglm_path_case(
        "elastic-net path 300 × 3,000", *simulate_regression(300, 3000), l1_ratio=0.5
    )
    yield make_skglm_path_case(
        "sparse path 5,000 × 50,000", *simulate_sparse_regression(5000, 50_000, 0.004), eps=0.1
    )

    yield from generate_structured_cases()

    X, y = simulate_regression(300, 5000)
    fit_two_threads, fit_one_thread = (
        partial(HuberLassoCV(cv=10, n_jobs=jobs).fit, X, y) for jobs in (2, 1)
    )
    yield Case(
        "10-fold CV 300 × 5,000, two threads",
        Implementation("huberfit", fit_two_threads),
        [Implementation("one thread", fit_one_thread, 1.7)],
    )
    yield make_glmnet_cv_case("CV 300 × 5,000, tau given", X, y, None, tau=TAU)
    yield make_glmnet_cv_case("CV 100,000 × 50, defaults", *simulate_regression(100_000, 50), None)
    yield make_skglm_cv_case("CV 20,000 × 30, defaults", *simulate_regression(20_000, 30))
    yield make_skglm_cv_case("CV 2,000 × 200, defaults", *simulate_regression(2000, 200))
    X, y = simulate_sparse_regression(5000, 50_000, 0.004)
    yield make_skglm_cv_case("sparse CV 5,000 × 50,000", X, y, other_rivals=[wrap_cv_glmnet(X, y)])
    X, y, _ = make_regression(200, 1000, informative=3, errors="gross")
    yield make_skglm_cv_case(
        "MCP CV 200 × 1,000, 10% outliers", X, y, "mcp", [wrap_cv_glmnet(X, y)]
    )
    yield make_skglm_cv_case("MCP CV 2,000 × 50", *simulate_regression(2000, 50), "mcp")
    X = sparse.csc_matrix(simulate_word_counts(3000, 20_000, 60).sign())
    y = X @ (np.arange(20_000) % 20 == 0) + draw_errors("t2.1", 3000)
    yield make_skglm_path_case("path on text, 3,000 × 20,000", X, y, alpha_count=20, eps=0.01)
    if data_directory is None:
        return
    frame, y = wide_data.load_dataset(data_directory, "nci60")
    X = np.ascontiguousarray(frame)
    yield make_glmnet_cv_case("CV NCI-60, tau given", X, y, 3, tau=TAU)
    yield make_glmnet_cv_case("CV NCI-60, defaults", X, y, 1)
    frame, y = wide_data.load_dataset(data_directory, "riboflavin")
    yield make_glmnet_cv_case("CV riboflavin, defaults", frame, y, None)
