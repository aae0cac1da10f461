// Selects among the solvers that minimise the objective over a working set.
#pragma once

#include "solvers/penalised/active_set_newton.hpp"
#include "solvers/penalised/dual_ascent/working_set_adapter.hpp"
#include "solvers/penalised/dual_newton.hpp"
#include "solvers/penalised/path.hpp"

namespace huberfit {

// Holds each solver's state between the calls along one path.
class WorkingSetSolver {
 public:
  // Stops when the optimality of `set` is within `tolerance`, after `max_iterations`, or when no
  // step makes progress. Returns the iteration count. Gradients are up to date before and after.
  int minimise(WorkingSet& set, PathMethod method, double tolerance, int max_iterations);

  // See ActiveSetNewton::predict_stages(). Does nothing unless that solver produced the last fit.
  void predict_stages(WorkingSet& set) {
    if (is_factored_) newton_.predict_stages(set);
  }

  // Whether the last sparse solve needed so many sweeps that the next starts with dual ascent.
  bool prefers_dual_ascent = false;

 private:
  int minimise_sparse(WorkingSet& set, double tolerance, double max_sweeps, int max_iterations);

  ActiveSetNewton newton_;
  DualNewton dual_newton_;
  DualAscentAdapter dual_ascent_;
  bool is_factored_ = false;      // newton_ produced the last fit
  bool is_descent_slow_ = false;  // coordinate descent has exceeded the cost of a factorisation
};

}  // namespace huberfit
