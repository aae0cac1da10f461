// Rules that compute τ from residuals.
#pragma once

#include "stats/median.hpp"

namespace huberfit {

// Returns the root τ of Σ w·min(r²/τ², 1) = censoring_target, or 0 if the total weight of the
// non-zero residuals is at most `censoring_target`. The target is p + log n for the tuning-free
// rule, (n − p)·γ/k² for Huber's Proposal 2 and n/ε² for Owen's joint scale.
double solve_censored_equation(VectorIn residuals, Weights weights, double censoring_target);

// A rule is scale-equivariant: multiplying the residuals by c multiplies τ by c.
class ThresholdRule {
 public:
  virtual ~ThresholdRule() = default;

  // `guess` is a recent result, or 0. Returns 0 if the residual scale is zero.
  virtual double operator()(VectorIn residuals, Weights weights, double guess,
                            QuantileSelector& selector) const = 0;
};

// τ = multiple·median|r|/Φ⁻¹(0.75)
class MadRule final : public ThresholdRule {
 public:
  explicit MadRule(double multiple = kMadMultiple) : factor_(multiple / kNormalQuartile) {}

  double operator()(VectorIn residuals, Weights weights, double guess,
                    QuantileSelector& selector) const override {
    return factor_ * selector.median_abs(residuals, weights, guess / factor_);
  }

 private:
  double factor_;
};

// τ = multiple·solve_censored_equation(r, censoring_target)
class CensoredRule final : public ThresholdRule {
 public:
  explicit CensoredRule(double censoring_target, double multiple = 1)
      : censoring_target_(censoring_target), multiple_(multiple) {}

  double operator()(VectorIn residuals, Weights weights, double, QuantileSelector&) const override {
    return multiple_ * solve_censored_equation(residuals, weights, censoring_target_);
  }

 private:
  double censoring_target_, multiple_;
};

// A fixed τ, or a rule whose τ is estimated jointly with the coefficients. Borrows the rule.
struct Threshold {
  Threshold(double fixed_tau) : tau(fixed_tau) {}
  Threshold(const ThresholdRule& threshold_rule) : rule(&threshold_rule) {}

  double tau = 0;
  const ThresholdRule* rule = nullptr;
};

}  // namespace huberfit
