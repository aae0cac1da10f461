// Newton's method on the non-zero variables. Once their signs and the clipped rows are correct,
// Huber's optimality conditions are linear and one step is exact.
#pragma once

#include "solvers/penalised/hessian.hpp"

namespace huberfit {

class ActiveSetNewton {
 public:
  // As WorkingSetSolver::minimise(), but also stops once more than `max_active` variables are
  // non-zero.
  int minimise(WorkingSet& set, double tolerance, int max_iterations, Index max_active);

  // Predicts a concave penalty's next stages from the Hessian alone, while no coefficient changes
  // sign. Leaves `set` with the ℓ1 weights of the last predicted stage.
  void predict_stages(WorkingSet& set);

 private:
  VariableGroup select_entering_variables(WorkingSet& set, double tolerance) const;
  Vector compute_direction(const WorkingSet& set, const VariableGroup& candidates,
                           double tolerance);
  double take_step(WorkingSet& set, VectorIn step);

  ActiveHessian hessian_;
  bool is_blocked_ = false;  // the last step ended where a variable reached zero
};

}  // namespace huberfit
