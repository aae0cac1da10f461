// The state of one unpenalised fit, shared by its stages in regression.cpp and irls.cpp.
#pragma once

#include "optimize/anderson.hpp"
#include "solvers/unpenalised/newton.hpp"

namespace huberfit {

struct RegressionSolver::Workspace {
  // Bounds on τ relative to compute_fit_scale(). Below the first, τ is smaller than the rounding
  // error of the fitted values. Below the second, the optimality residual is reliable only after
  // continuation from a larger τ.
  static constexpr double kMinRelativeTau = 256 * kEpsilon;
  static constexpr double kMinReliableTau = 1e-9;

  void standardise_response(VectorIn y);
  void initialise_coef(VectorIn start);

  // The three stages. Each returns true if the fit converged.
  bool run_accelerated_steps();
  bool run_irls();
  bool run_newton();

  bool minimise_at_tau(double tau);
  void evaluate_at_target_tau();
  void write_result(VectorIn y, bool converged);

  double compute_target_tau() {
    if (!threshold.rule) return threshold.tau;
    return (*threshold.rule)(iterate.residuals, iterate.problem->weights, iterate.tau, selector);
  }
  double compute_fit_scale() const { return std::max(iterate.compute_term_magnitude(), 1.0); }
  bool is_optimal() const {
    return iterate.tau == target_tau && iterate.compute_optimality() <= options.tolerance;
  }
  bool has_iterations_left() const { return fit.iterations < options.max_iterations; }

  Threshold threshold{0.0};
  RegressionOptions options;
  double offset = 0, response_scale = 1;  // the solver fits (y − offset)/response_scale
  double robust_scale = 1;                // robust scale of those scaled responses
  bool is_mostly_tied = false;            // most responses equal `offset`
  bool is_y_modified = false;  // responses of weight 0 were zeroed, or extreme ones clamped
  double target_tau = 0;       // the fixed τ, or the rule's value at the current residuals

  Iterate iterate;
  QuantileSelector selector;
  Anderson anderson;
  Newton newton;
  Vector best_coef;
  RegressionFit fit;
};

}  // namespace huberfit
