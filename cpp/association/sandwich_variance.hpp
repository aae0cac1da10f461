// The variance of scores when the errors' variance depends on the variant in any way.
#pragma once

#include "association/null_model.hpp"

namespace huberfit {

// Σ g̃²s²/(1 − h), where g̃ and the leverages h come from a regression weighted by the curvature.
class SandwichVariance {
 public:
  SandwichVariance(const Matrix& basis, const NullModel& null);

  // One for each column of `dosages`.
  Vector operator()(const Matrix& basis, MatrixIn dosages) const;

 private:
  Vector curvature_, squares_;
  Matrix factor_;
};

}  // namespace huberfit
