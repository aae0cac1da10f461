// Draxler's generalized Huber loss. It depends on y and η separately, not on a residual, so it does
// not implement Loss.
//
// For a link g with inverse G, put Δ = g(y) − η, s = sign Δ and e = y − G(η), and measure the
// threshold ε in y's units from both ends: A = |G(η + sε) − G(η)| and B = |y − G(g(y) − sε)|. Then
//   L = e²(1/A + 1/B) if |Δ| ≤ ε, and 4|e| − A − B otherwise.
#pragma once

#include <functional>

#include "base/types.hpp"

namespace huberfit {

struct LinkValues {
  Vector value, slope, curvature;  // G, G′ and G″
};

using InverseLink = std::function<void(VectorIn eta, LinkValues& out)>;

void evaluate_signed_exponential(VectorIn eta, LinkValues& out);  // sign(η)·(exp|η| − 1)
void evaluate_exponential(VectorIn eta, LinkValues& out);

struct LinkedTerms {
  // L = constant_part + variable_part. The first holds a clipped row's large terms that do not
  // depend on η, so that changes in L keep their precision.
  Vector constant_part, variable_part;
  Vector gradient, curvature;  // ∂L/∂η and ∂²L/∂η², which may be negative
  Vector secant;               // gradient/(η − g(y)): a positive approximation of the curvature
};

class LinkedLoss {
 public:
  LinkedLoss(Vector y, Vector linked_y, InverseLink inverse, double epsilon);

  Index rows() const { return y_.size(); }
  void evaluate(VectorIn eta, LinkedTerms& out) const;

 private:
  Vector y_, linked_y_;
  InverseLink inverse_;
  double epsilon_;
  Vector threshold_below_, threshold_above_;  // B for s = +1 and for s = −1
};

}  // namespace huberfit
