// Cyclic coordinate descent on a quadratic model of the loss, with Anderson acceleration. A group
// takes one proximal gradient step per sweep, and slow sweeps over groups alternate with Newton
// steps.
#pragma once

#include "solvers/penalised/working_set.hpp"

namespace huberfit {

// Same contract as WorkingSetSolver::minimise(). An iteration is one sweep.
int solve_coordinate_descent(WorkingSet& set, double tolerance, int max_iterations);

}  // namespace huberfit
