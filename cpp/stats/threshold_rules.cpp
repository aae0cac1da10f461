#include "stats/threshold_rules.hpp"

#include <cmath>

namespace huberfit {
namespace {

// Newton's method from above on the concave Σ w·min(r², τ²) − censoring_target·τ²: τ² ←
// S/(censoring_target − k), for the sum S of unclipped squares and the clipped weight k. Stops when
// k no longer increases. Squares are relative to the largest unclipped residual, so none overflows.
template <class Weight>
double solve_censored_by_newton(const double* r, Index n, Weight weight, double censoring_target) {
  double tau = kInfinity;
  for (double last_clipped_weight = -1;;) {
    double largest = 0, clipped_weight = 0;
#pragma omp simd reduction(max : largest) reduction(+ : clipped_weight)
    for (Index i = 0; i < n; ++i) {
      const double magnitude = std::abs(r[i]), row_weight = weight(i);
      clipped_weight += magnitude > tau ? row_weight : 0;
      const double unclipped = magnitude > tau ? 0 : magnitude;
      largest = std::max(largest, row_weight > 0 ? unclipped : 0);
    }
    if (clipped_weight <= last_clipped_weight || clipped_weight >= censoring_target) return tau;
    if (largest == 0) return 0;
    last_clipped_weight = clipped_weight;

    const double scale = std::max(largest, 1e-300), inverse_scale = 1 / scale;
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (Index i = 0; i < n; ++i) {
      const double magnitude = std::abs(r[i]),
                   ratio = (magnitude > largest ? 0 : magnitude) * inverse_scale;
      squares += weight(i) * ratio * ratio;
    }
    tau = scale * std::sqrt(squares / (censoring_target - clipped_weight));
    if (tau >= largest) return tau;
  }
}

}  // namespace

double solve_censored_equation(VectorIn residuals, Weights weights, double censoring_target) {
  const auto non_zero = residuals.array() != 0;
  const double nonzero_weight = weights.size() ? non_zero.select(weights.array(), 0.0).sum()
                                               : static_cast<double>(non_zero.count());
  if (nonzero_weight <= censoring_target) return 0;
  const double *r = residuals.data(), *w = weights.data();
  const Index n = residuals.size();
  if (weights.size())
    return solve_censored_by_newton(r, n, [w](Index i) { return w[i]; }, censoring_target);
  return solve_censored_by_newton(r, n, [](Index) { return 1.0; }, censoring_target);
}

}  // namespace huberfit
