// Fits one response of a batch and reports its status.
#pragma once

#include <cstdint>

#include "batch/model.hpp"

namespace huberfit {

// In ascending order of severity; up to `least_squares` the fit supports a test.
enum class FitStatus : std::int8_t {
  ok,
  aliased,        // missing values leave some coefficients undetermined
  least_squares,  // too few residual degrees of freedom for the rule, so τ = ∞
  untestable,     // missing values leave the tested coefficients undetermined
  not_converged,
  collapsed,  // the residuals have zero scale: ties, or an exact fit
  too_few_samples,
  not_finite,
};

// `adaptive` starts from the `mad` fit, and reports the fit at the Wald test's τ.
enum class BatchRule { fixed, mad, tuning_free, adaptive };

struct BatchThreshold {
  BatchRule rule;
  Vector values;  // τ for each response, if the rule is `fixed`
};

struct ResponseFit {
  FitStatus status = FitStatus::ok;
  Vector coef;  // of the user's columns
  double tau = kNaN;
  double psi_norm = kNaN;
  double clipped = kNaN;  // the fraction of rows beyond τ
  Vector residuals, psi;  // of the whitened rows

  bool is_usable() const { return status <= FitStatus::least_squares; }
};

// A workspace: one per thread. Each result is valid until the next call.
class ResponseFitter {
 public:
  const ResponseFit& fit(const PatternModel& model, const Response& response,
                         const BatchThreshold& threshold);

  // Fits the last response again at `tau`, starting from the last fit.
  const ResponseFit& refit(const PatternModel& model, double tau);

  // median|r|/Φ⁻¹(0.75) of the last fit.
  double compute_scale();

 private:
  void solve(const PatternModel& model, Threshold threshold, VectorIn start = Vector());
  bool is_mostly_tied(VectorIn values);

  RegressionSolver solver_;
  QuantileSelector selector_;
  ResponseFit fit_;
  Vector target_;       // the whitened response, less `shift_`
  Vector solver_coef_;  // of the last fit, for the centred design and `target_`
  double shift_ = 0, scaled_shift_ = 0;
  double cached_scale_ = kNaN;
};

}  // namespace huberfit
