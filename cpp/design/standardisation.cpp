#include "design/standardisation.hpp"

#include <stdexcept>

namespace huberfit {

namespace {

// Throws if a column's squares underflow although it is not constant, which one product with an
// irregular vector reveals.
void check_square_underflow(const Design& design, VectorIn weights, const Vector& mean_squares) {
  constexpr double kMinMagnitude = 1e-145;
  const auto has_underflowed = mean_squares.array() < kMinMagnitude * kMinMagnitude;
  if (!has_underflowed.any()) return;
  Vector probe(design.rows()), products(design.cols());
  for (Index i = 0; i < probe.size(); ++i) probe[i] = weights[i] * std::sqrt(i + 1.0);
  design.multiply_transposed(probe / probe.sum(), products);
  const auto magnitudes = products.array().abs();
  if ((has_underflowed && magnitudes > 0 && magnitudes < 1e10 * kMinMagnitude).any())
    throw std::invalid_argument("X has values too small to square; rescale its columns");
}

}  // namespace

Vector normalise_weights(Weights weights, Index rows) {
  return weights.size() ? Vector(weights / weights.sum()) : Vector::Constant(rows, 1.0 / rows);
}

Standardisation compute_standardisation(const Design& design, VectorIn normalised_weights) {
  auto [means, mean_squares] = design.column_moments(normalised_weights);
  if (!std::isfinite(means.sum() + mean_squares.sum())) {
    design.require_finite();
    throw std::invalid_argument("X has values too large to square; rescale its columns");
  }
  check_square_underflow(design, normalised_weights, mean_squares);
  means.head(design.has_intercept() ? 1 : design.cols()).setZero();
  const auto variances = mean_squares.array() - means.array().square();
  Vector scales = (variances > 1e-13 * mean_squares.array()).select(variances, 0).sqrt();
  return {std::move(means), std::move(scales)};
}

}  // namespace huberfit
