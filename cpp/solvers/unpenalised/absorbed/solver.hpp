// Minimises Σ w·ℓ_τ(y − Xβ − Σ_k effect_k[level]) for Huber's loss, in O(rows) memory.
#pragma once

#include "solvers/unpenalised/absorbed/least_squares.hpp"
#include "stats/threshold_rules.hpp"

namespace huberfit {

struct AbsorbedFit : AbsorbedCoefficients {
  Vector residuals;
  double tau = 0;  // 0 if a rule's scale is zero
  int iterations = 0;
  bool converged = false;
};

// `y` has a robust scale of about 1, and `weights` (one per row) are positive. `design` is null, or
// should be orthonormal and orthogonal to the factors; that affects only the speed. Where an effect
// is not unique, as for two rows more than 2τ apart, it is the solution nearest to 0.
AbsorbedFit solve_absorbed(const AbsorbedFactors& factors, const Design* design, VectorIn y,
                           const Vector& weights, Threshold threshold);

}  // namespace huberfit
