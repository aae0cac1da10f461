// The Karush–Kuhn–Tucker (KKT) conditions of an elastic-net objective, one coordinate at a time.
#pragma once

#include "penalty/penalty.hpp"

namespace huberfit {

// A gradient below this is rounding error, in units where the initial mean |ψ| is 1.
inline constexpr double kGradientNoise = 2e-14;

// The negative of the objective's minimum-norm subgradient along one coordinate; 0 at the optimum.
// `negative_gradient` is that of the loss.
inline double compute_kkt_residual(double negative_gradient, double coef, double lasso,
                                   double ridge, bool is_nonnegative = false) {
  if (coef == 0) return soft_threshold(negative_gradient, lasso, is_nonnegative);
  if (coef < 0 && is_nonnegative) return kInfinity;
  return negative_gradient - ridge * coef - std::copysign(lasso, coef);
}

// |kkt_residual| relative to min(l1_weight, psi_scale), or to `psi_scale` if `l1_weight` is 0.
inline double compute_kkt_violation(double kkt_residual, double l1_weight, double psi_scale) {
  const double excess = std::abs(kkt_residual) - kGradientNoise;
  return excess <= 0 ? 0 : excess / (l1_weight > 0 ? std::min(l1_weight, psi_scale) : psi_scale);
}

}  // namespace huberfit
