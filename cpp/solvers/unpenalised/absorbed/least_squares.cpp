#include "solvers/unpenalised/absorbed/least_squares.hpp"

#include "linalg/conjugate_gradient.hpp"

namespace huberfit {

AbsorbedLeastSquares::AbsorbedLeastSquares(const AbsorbedFactors& factors, const Design* design,
                                           const Vector& weights)
    : factors_(factors),
      design_(design),
      weights_(weights),
      first_inverse_weights_(factors[0].sum_by_level(weights).cwiseInverse()),
      scaling_(Vector::Constant(design ? design->cols() : 0, weights.sum())),
      scratch_(weights.size()) {
  for (const AbsorbedFactor& factor : std::span(factors).subspan(1)) {
    scaling_.conservativeResize(scaling_.size() + factor.levels());
    scaling_.tail(factor.levels()) = factor.sum_by_level(weights);
  }
  scaling_ = scaling_.array().rsqrt();
}

Vector AbsorbedLeastSquares::reduce_scores(VectorIn scores) {
  Vector sums(scaling_.size());
  if (!sums.size()) return sums;
  const Vector means = factors_[0].sum_by_level(scores).cwiseProduct(first_inverse_weights_);
  const LevelCodes& codes = factors_[0].codes();
  for (Index i = 0; i < codes.size(); ++i) scratch_[i] = scores[i] - weights_[i] * means[codes[i]];
  Index offset = design_ ? design_->cols() : 0;
  if (design_) design_->multiply_transposed(scratch_, sums.head(offset));
  for (const AbsorbedFactor& factor : std::span(factors_).subspan(1)) {
    sums.segment(offset, factor.levels()) = factor.sum_by_level(scratch_);
    offset += factor.levels();
  }
  return sums.cwiseProduct(scaling_);
}

// The effects of the first factor are left empty, and are not included in `fitted`.
AbsorbedCoefficients AbsorbedLeastSquares::expand_unknowns(VectorIn unknowns,
                                                           VectorOut fitted) const {
  const Vector unscaled = unknowns.cwiseProduct(scaling_);
  Index offset = design_ ? design_->cols() : 0;
  AbsorbedCoefficients result{unscaled.head(offset), std::vector<Vector>(1)};
  design_ ? design_->multiply(result.coef, fitted) : void(fitted.setZero());
  for (const AbsorbedFactor& factor : std::span(factors_).subspan(1)) {
    result.effects.emplace_back(unscaled.segment(offset, factor.levels()));
    factor.add_effects(result.effects.back(), fitted);
    offset += factor.levels();
  }
  return result;
}

AbsorbedCoefficients AbsorbedLeastSquares::solve(VectorIn scores, VectorIn right_side,
                                                 double tolerance, VectorOut fitted) {
  constexpr int kMaxIterations = 20'000;
  const auto multiply = [&](const Vector& unknowns, Vector& out) {
    expand_unknowns(unknowns, scratch_);
    out = reduce_scores(scratch_ = scratch_.cwiseProduct(weights_));
  };
  AbsorbedCoefficients result = expand_unknowns(
      solve_conjugate_gradient(multiply, right_side, tolerance, kMaxIterations), fitted);
  scratch_ = scores - weights_.cwiseProduct(fitted);
  result.effects[0] = factors_[0].sum_by_level(scratch_).cwiseProduct(first_inverse_weights_);
  factors_[0].add_effects(result.effects[0], fitted);
  return result;
}

std::vector<Vector> AbsorbedLeastSquares::demean_column(VectorOut column) {
  // Relative to the column, since the right side may be nothing but rounding error.
  constexpr double kTolerance = 1e-12;
  check_interrupt();
  const Vector scores = weights_.cwiseProduct(column), right_side = reduce_scores(scores);
  const double target_norm = kTolerance * std::sqrt(scores.dot(column));
  Vector fitted(column.size());
  AbsorbedCoefficients result =
      solve(scores, right_side, target_norm / std::max(right_side.norm(), 1e-300), fitted);
  column -= fitted;
  return std::move(result.effects);
}

}  // namespace huberfit
