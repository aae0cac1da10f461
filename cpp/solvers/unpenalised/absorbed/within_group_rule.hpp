// The MAD rule for residuals from which an effect per group was estimated.
#pragma once

#include "solvers/unpenalised/absorbed/factor.hpp"
#include "stats/threshold_rules.hpp"

namespace huberfit {

// A robust fit interpolates a row of a small group, so the residuals' own MAD is too small, and
// falls further with τ. The differences (rᵢ − rⱼ)/√2 within a group do not depend on its effect,
// so they replace the residuals of groups of at most 8 rows. A larger group of T rows contributes
// r·√(T/(T − 1)). Each group has a total weight of T − 1, times its mean row weight.
class WithinGroupRule final : public ThresholdRule {
 public:
  // τ = multiple·median|deviation|/Φ⁻¹(0.75). The row weights are given here, not to each call.
  WithinGroupRule(const AbsorbedFactor& factor, Weights weights, double multiple);

  double operator()(VectorIn residuals, Weights, double guess,
                    QuantileSelector& selector) const override {
    return mad_rule_(compute_deviations(residuals), weights_, guess, selector);
  }

  Vector compute_deviations(VectorIn residuals) const;
  const Vector& weights() const { return weights_; }  // of the deviations; empty if all are equal

 private:
  struct Deviation {
    int row, other_row;  // `other_row` is −1 in a large group
    double multiplier;
  };

  Index rows_;
  MadRule mad_rule_;
  std::vector<Deviation> deviations_;
  Vector weights_;
};

}  // namespace huberfit
