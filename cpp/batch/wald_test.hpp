// The statistics of a Wald test that allows for unequal variances. huberfit/many/wald.py turns them
// into p-values.
#pragma once

#include "batch/fitter.hpp"
#include "batch/sandwich.hpp"

namespace huberfit {

// Q holds the q tested directions. Every field is NaN if the hypothesis is untestable.
struct WaldStatistics {
  double effect_norm = kNaN;     // |QᵀXβ|, signed if q = 1
  double residual_sd = kNaN;     // the standard error of each entry of QᵀXβ, for equal variances
  double variance_ratio = kNaN;  // trace of the sandwich covariance Ω, over q·residual_sd²
  double sandwich_df = kNaN;     // of that trace, for normal errors of equal variance
  double numerator_df = kNaN;    // Box's trace(Ω)²/trace(Ω²), at most q
  double unscaled_se = kNaN;     // √(cᵀ(XᵀX)⁻¹c) for the first contrast c
  double tail_ratio = kNaN;      // variance of log(residual_sd), over that of normal least squares
};

// All of one hypothesis's test that does not depend on the response's values.
class WaldTest {
 public:
  // `span` is model.compute_transposed_span(). Some row of `contrasts` must be estimable.
  WaldTest(const PatternModel& model, const Matrix& contrasts, const Matrix& span);

  // The τ to test at: (`multiple` + 3/sandwich_df)·σ. Here σ is Huber's Proposal 2 scale of the
  // residuals of `pilot`, each weighted by its contribution to the variance of the contrasts.
  double compute_threshold(const ResponseFit& pilot, double multiple) const;

  WaldStatistics compute_statistics(const ResponseFit& fit) const;

  // Qᵀ(r − ψ)/residual_sd: how far least squares would move QᵀXβ, ignoring extreme outliers.
  Vector compute_clipping_shifts(const ResponseFit& fit, double residual_sd) const;

 private:
  Vector compute_local_means(VectorIn x) const;

  OrthonormalContrasts contrasts_;
  SandwichEstimator sandwich_;
  Vector row_weights_;           // |Q_i|², or 0 for an interpolated row
  Vector studentising_factors_;  // 1/√(1 − h), or 0 for an interpolated row
  Matrix smoother_;              // an orthonormal basis of [Q, 1]
  Vector inverse_smoother_leverages_;
  double rank_, unscaled_se_, normal_kurtosis_;
};

}  // namespace huberfit
