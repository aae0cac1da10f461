// Dual coordinate ascent on a working set, for Huber's loss and many sparse columns.
#pragma once

#include "solvers/penalised/working_set.hpp"

namespace huberfit {

class DualAscentAdapter {
 public:
  // Whether the loss is Huber's and no concave penalty has changed the ℓ1 weights.
  static bool is_applicable(const WorkingSet& set);

  // Same contract as WorkingSetSolver::minimise(). An iteration is one sweep over the rows.
  int minimise(WorkingSet& set, double tolerance, int max_iterations);

 private:
  double dual_curvature_ = 0;  // warm start; see DualAscentState
};

}  // namespace huberfit
