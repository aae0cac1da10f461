// Weighted least squares on a design and the indicators of absorbed factors.
#pragma once

#include "design/design.hpp"
#include "solvers/unpenalised/absorbed/factor.hpp"

namespace huberfit {

struct AbsorbedCoefficients {
  Vector coef;                  // of the design
  std::vector<Vector> effects;  // by factor, then by level
};

// Solves AᵀWA·θ = Aᵀ·scores for A = [X | D₁ | D₂ | …]. D₁ᵀWD₁ is diagonal, so θ₁ is eliminated.
// Conjugate gradients solve for the remaining unknowns, scaled to a unit diagonal.
class AbsorbedLeastSquares {
 public:
  // Borrows all three. `design` is null, or has columns of mean square about 1. Weights are > 0.
  AbsorbedLeastSquares(const AbsorbedFactors& factors, const Design* design, const Vector& weights);

  // Returns the right side of the scaled system that remains after the elimination.
  Vector reduce_scores(VectorIn scores);

  // Returns θ, for `right_side` = reduce_scores(scores), and sets fitted = A·θ.
  AbsorbedCoefficients solve(VectorIn scores, VectorIn right_side, double tolerance,
                             VectorOut fitted);

  // Replaces `column` by its residuals on the factors, and returns the effects removed.
  std::vector<Vector> demean_column(VectorOut column);

 private:
  AbsorbedCoefficients expand_unknowns(VectorIn unknowns, VectorOut fitted) const;

  const AbsorbedFactors& factors_;
  const Design* design_;
  const Vector& weights_;
  Vector first_inverse_weights_;  // 1/Σw for each level of the first factor
  Vector scaling_;                // of the remaining unknowns
  Vector scratch_;
};

}  // namespace huberfit
