// Steps that use the loss's curvature at the current residuals.
#pragma once

#include "solvers/unpenalised/iterate.hpp"

namespace huberfit {

// Row i gets the curvature ψ′ + damping·(ψ/r − ψ′): Newton's method at damping 0, IRLS at 1.
// Positive damping regularises a Hessian that is singular on the unclipped rows.
class Newton {
 public:
  void reset() { damping_ = 0, is_hessian_cached_ = last_step_exceeded_one_ = false; }

  // One IRLS step (irls.cpp). It never increases the objective at a fixed τ, for any loss.
  void take_irls_step(Iterate& iterate);

  // One Newton step with a line search and adaptive damping. Requires a convex loss.
  void take_step(Iterate& iterate);

  // From a minimum, moves along the tangent of the solution path to `tau`. For Huber's loss this is
  // exact while the set of clipped rows is unchanged.
  void predict_minimum(Iterate& iterate, double tau);

 private:
  bool find_direction(const Iterate& iterate, double damping);
  void update_hessian(const Iterate& iterate, bool is_undamped);
  bool solve_with_row_kernel(const Iterate& iterate);
  void solve_matrix_free(const Iterate& iterate);
  double find_step_length(const Iterate& iterate);

  double damping_ = 0;
  bool last_step_exceeded_one_ = false;
  Vector curvature_, direction_, coef_change_, fitted_change_;
  Matrix hessian_, factor_;  // in the problem's basis
  Vector hessian_curvature_;
  bool is_hessian_cached_ = false;  // hessian_ is valid for hessian_curvature_
};

}  // namespace huberfit
