// Local adaptive majorise-minimisation (Fan, Liu, Sun and Zhang), with momentum.
#pragma once

#include "solvers/penalised/working_set.hpp"

namespace huberfit {

// Same contract as WorkingSetSolver::minimise().
int solve_lamm(WorkingSet& set, double tolerance, int max_iterations);

}  // namespace huberfit
