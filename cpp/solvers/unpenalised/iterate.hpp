// The current iterate of a regression fit, with its scores and gradient.
#pragma once

#include "solvers/unpenalised/regression.hpp"

namespace huberfit {

// `y` is centred and scaled, so that no square overflows or underflows in any units.
struct Iterate {
  // residuals = y − X·coef
  void update_residuals();

  // The scores and gradient at `tau`, from the residuals.
  void update_scores(double tau);
  void update_gradient();
  void evaluate_gradient(double new_tau) { update_scores(new_tau), update_gradient(); }

  // coef += t·basis·step, with new residuals.
  void apply_step(const Vector& step, double t = 1);

  // The norm of the terms x_j·coef_j of a fitted value, whose rounding error is about ε times this.
  double compute_term_magnitude() const {
    return coef.cwiseProduct(problem->whitening.column_scales).norm();
  }

  // The optimality residual, minus a bound on its rounding error.
  double compute_optimality() const;

  const RegressionProblem* problem = nullptr;
  const Loss* loss = nullptr;
  Vector y, coef, residuals;

  double tau = 0;
  Vector scores;                 // w·ψ(r)
  double score_rms = 0;          // √(Σ w·ψ²/Σw)
  double mean_curvature = 0;     // Σ w·ψ′/Σw; for Huber's loss, the unclipped fraction
  Vector raw_negative_gradient;  // in the design's coordinates
  Vector negative_gradient;      // in the problem's basis
  Vector last_coef_change;       // basis·step of the last apply_step()
};

}  // namespace huberfit
