// Newton's method on the dual, for a ridge term and far more non-zero variables than rows. Any
// number of variables can enter or leave in one step.
#pragma once

#include "solvers/penalised/working_set.hpp"

namespace huberfit {

class DualNewton {
 public:
  // Same contract as WorkingSetSolver::minimise().
  int minimise(WorkingSet& set, double tolerance, int max_iterations);

 private:
  int solve_model(WorkingSet& set, const Vector& root_curvature, int max_iterations, Vector& coef);
  Matrix compute_kernel(WorkingSet& set, const VariableGroup& variables, const Vector& coef);

  Matrix scaled_kernel_;        // alpha·K
  std::vector<char> included_;  // whether each design column is in scaled_kernel_
};

}  // namespace huberfit
