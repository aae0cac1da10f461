// Solves target(τ) = τ, where target(τ) is the value of a threshold rule after a fit at τ.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/types.hpp"

namespace huberfit {

// The iteration τ ← target(τ) can cycle or converge slowly, especially with few rows. This takes
// secant steps in the same direction, and once a root is bracketed it stays inside the bracket.
class FixedPointSearch {
 public:
  // Records target(tau) = target_tau, for tau > 0, and returns the next τ to evaluate.
  double propose_tau(double tau, double target_tau) {
    const double residual = target_tau - tau, width = high_ - low_;
    (residual > 0 ? low_ : high_) = tau;
    const bool is_first = last_tau_ == 0;
    const double secant = tau - residual * (tau - last_tau_) / (residual - last_residual_);
    last_tau_ = tau, last_residual_ = residual;

    if (low_ > 0 && high_ < kInfinity) {
      slow_steps_ = high_ - low_ > width / 2 ? slow_steps_ + 1 : 0;
      return secant > low_ && secant < high_ && slow_steps_ < 3 ? secant : (low_ + high_) / 2;
    }
    // Without a bracket, the step is a multiple of the residual, with a bound that triples.
    max_multiple_ *= 3;
    const double secant_multiple = (secant - tau) / residual;
    const double multiple = is_first              ? 1
                            : secant_multiple > 0 ? std::min(secant_multiple, max_multiple_)
                                                  : max_multiple_;
    return std::clamp(tau + residual * multiple, tau / 10, std::max(10 * tau, target_tau));
  }

 private:
  double low_ = 0, high_ = kInfinity, last_tau_ = 0, last_residual_ = 0, max_multiple_ = 1;
  int slow_steps_ = 0;  // consecutive steps that did not halve the bracket
};

}  // namespace huberfit
