#include "association/complete_cases.hpp"

#include "base/simd.hpp"
#include "linalg/cholesky.hpp"

namespace huberfit {
namespace {

// Keeps the Gram matrix positive definite if a whole batch, with its own indicator, has no calls.
constexpr double kGramRidge = 1e-11;

}  // namespace

CompleteCases::CompleteCases(MatrixIn columns, Index rank)
    : rank_(rank),
      rows_(RowMatrix::Zero(columns.rows(), simd::round_up(columns.cols(), kLanes))),
      sums_(simd::round_up(rank, kLanes), rows_.cols()),
      factor_(rank, rank),
      residual_fractions_(columns.cols() - rank) {
  rows_.leftCols(columns.cols()) = columns;
}

void CompleteCases::remove_rows(Indices rows) {
  // Blocks of kLanes × kLanes stay in registers; those below the diagonal are not needed.
  for (Index j = 0; j < sums_.rows(); j += kLanes) {
    for (Index k = j; k < sums_.cols(); k += kLanes) {
      simd::Pack block[kLanes] = {};
      for (const Index i : rows) {
        const simd::Pack right = simd::load(&rows_(i, k));
        for (int lane = 0; lane < kLanes; ++lane) block[lane] += rows_(i, j + lane) * right;
      }
      for (int lane = 0; lane < kLanes; ++lane) simd::store(&sums_(j + lane, k), block[lane]);
    }
  }
  for (Index j = 0; j < rank_; ++j) {
    for (Index k = j; k < rank_; ++k) factor_(k, j) = (j == k) * (1 + kGramRidge) - sums_(j, k);
  }
  factor_cholesky(factor_);

  const Index count = residual_fractions_.size();
  auto cross = sums_.middleCols(rank_, count);
  residual_fractions_.setOnes();
  for (const Index i : rows) residual_fractions_ -= rows_.row(i).segment(rank_, count).cwiseAbs2();
  for (Index j = 0; j < rank_; ++j) {
    for (Index c = 0; c < count; ++c) {
      double value = cross(j, c);
      for (Index k = 0; k < j; ++k) value -= factor_(j, k) * cross(k, c);
      cross(j, c) = value /= factor_(j, j);
      residual_fractions_[c] = std::max(residual_fractions_[c] - value * value, kEpsilon);
    }
  }
}

double CompleteCases::adjust_products(VectorOut products) {
  const Index count = residual_fractions_.size();
  solve_lower(factor_, products.head(rank_));
  for (Index j = 0; j < rank_; ++j) {
    products.tail(count) += products[j] * sums_.row(j).segment(rank_, count);
  }
  return products.head(rank_).squaredNorm();
}

void CompleteCases::solve_coefficients(VectorOut products) const {
  solve_cholesky(factor_, products);
}

}  // namespace huberfit
