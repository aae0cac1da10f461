// Proximal Newton: minimise a quadratic model of the loss, search along the step, and repeat.
#pragma once

#include <functional>

#include "solvers/penalised/working_set.hpp"

namespace huberfit {

// Minimises −scoresᵀu + Σ curvature·u²/2 + penalty, where u = Z·(coef − the set's coefficients), to
// `tolerance` or for `max_iterations` steps. `coef` starts at the set's coefficients. Returns the
// steps taken.
using ModelSolver =
    std::function<int(const Vector& curvature, double tolerance, int max_iterations, Vector& coef)>;

// The model's curvature lies between Newton's ψ′, which is fast but can overshoot, and ψ/r, which
// cannot. `damping` in [0, 1] is the initial weight of ψ/r.
int solve_proximal_newton(WorkingSet& set, double tolerance, int max_iterations, double damping,
                          const ModelSolver& solve);

}  // namespace huberfit
