// Line search for convex functions. It uses derivatives only, because one extreme response leaves
// no significant digits in differences of the objective.
#pragma once

#include <algorithm>
#include <cmath>

#include "loss/loss.hpp"

namespace huberfit {

struct LineSearchOptions {
  double tolerance = 1e-4;  // stops when |f′(t)| ≤ tolerance·|f′(0)|
  double initial_step = 1;
  double max_step = kInfinity;
};

// Returns the t in [0, max_step] that minimises f, and exactly `max_step` if f′ < 0 there.
// `derivatives(t)` returns the pair (−f′(t), f″(t)), and `initial_decrease` is −f′(0).
//
// Newton's method on f′, safeguarded by a bracket. An open bracket grows by an increasing factor,
// so a minimum at t = 1e300 is bracketed in about 45 evaluations.
template <class Derivatives>
double minimise_along_line(Derivatives derivatives, double initial_decrease,
                           const LineSearchOptions& options = {}) {
  constexpr int kMaxEvaluations = 200, kBisectionPeriod = 8;
  constexpr double kMaxNewtonGrowth = 1e3, kResolution = 1e-14;
  if (!(initial_decrease > 0)) return 0;
  double low = 0, high = kInfinity, growth = 2;
  double t = std::min(options.initial_step, options.max_step);
  for (int evaluation = 1; evaluation <= kMaxEvaluations; ++evaluation) {
    const auto [decrease, curvature] = derivatives(t);
    if (std::abs(decrease) <= options.tolerance * initial_decrease) return t;
    if (decrease > 0 && t == options.max_step) return t;
    (decrease > 0 ? low : high) = t;
    if (high - low <= kResolution * low) break;

    double next = t + decrease / curvature;
    if (std::abs(next - t) <= kResolution * t) return t;
    const double upper = std::min(high, kMaxNewtonGrowth * (low + options.initial_step));
    if (!(next > low && next < upper) || evaluation % kBisectionPeriod == 0) {
      next = high == kInfinity ? low * (growth *= 2)
             : low == 0        ? high / (growth *= 2)
                               : std::sqrt(low) * std::sqrt(high);
    }
    t = std::min(next, options.max_step);
  }
  return low;
}

// f(t) = Σ weights·ρ_τ(residuals − t·fitted_change) + penalty_slope·t + penalty_curvature·t²/2
struct LineObjective {
  const Loss& loss;
  double tau;
  Eigen::Ref<const Vector> residuals, fitted_change, weights;  // borrowed
  double penalty_slope = 0, penalty_curvature = 0;

  // (−f′(t), f″(t))
  LineSums operator()(double t) const {
    const auto [decrease, curvature] =
        loss.sum_along_line(residuals, fitted_change, t, weights, tau);
    return {decrease - penalty_slope - penalty_curvature * t, curvature + penalty_curvature};
  }
};

// For a caller that does not already know f′(0).
template <class Derivatives>
double minimise_along_line(Derivatives derivatives, const LineSearchOptions& options) {
  const auto [initial_decrease, initial_curvature] = derivatives(0.0);
  return minimise_along_line(derivatives, initial_decrease, options);
}

}  // namespace huberfit
