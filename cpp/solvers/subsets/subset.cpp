#include "solvers/subsets/subset.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace huberfit {

Subset::Subset(const Sample& sample)
    : sample_(sample), echelon_(RowMatrix::Zero(sample.cols(), (sample.cols() / 4 + 1) * 4)) {}

bool Subset::eliminate_row(Index row) {
  const Index p = sample_.cols(), width = echelon_.cols();
  if (rank() == p) return false;
  if (rank() > 100) check_interrupt();
  double* const x = echelon_.row(rank()).data();
  double row_max = 0;
  for (Index j = 0; j < p; ++j) row_max = std::max(row_max, std::abs(x[j] = sample_.z(row, j)));
  x[p] = sample_.y[row];
  for (Index k = 0; k < rank(); ++k) {
    const double factor = x[pivots_[k]], *const pivot_row = echelon_.row(k).data();
    for (Index j = 0; j < width; j += 4) {
      Eigen::Vector4d::Map(x + j) -= factor * Eigen::Vector4d::Map(pivot_row + j);
    }
  }
  Index pivot = 0;
  double pivot_magnitude = 0;
  for (Index j = 0; j < p; ++j) {
    pivot = std::abs(x[j]) > pivot_magnitude ? j : pivot;
    pivot_magnitude = std::max(pivot_magnitude, std::abs(x[j]));
  }
  if (pivot_magnitude <= 1e-7 * row_max) return false;
  echelon_.row(rank()) /= double{x[pivot]};
  pivots_.push_back(pivot);
  return true;
}

// Each direction has 1/p of the total leverage, so after kUniformAttempts failures, sampling by
// leverage finds even the only row of an indicator column in about p attempts.
void Subset::draw_rows(RandomStream& random, Index size) {
  constexpr Index kUniformAttempts = 8;
  const Index p = sample_.cols();
  rows_.clear();
  pivots_.clear();
  for (Index failures = 0; rank() < p && failures < kUniformAttempts + 30 * p;) {
    const Index row = failures < kUniformAttempts ? sample_.draw_row(random)
                                                  : sample_.draw_row_by_leverage(random);
    failures = eliminate_row(row) ? 0 : failures + 1;
    if (!failures) rows_.push_back(row);
  }
  if (size <= p) return;
  std::vector<bool> is_selected(sample_.size());
  for (const Index row : rows_) is_selected[row] = true;
  while (this->size() < std::min(size, sample_.size())) {
    Index row = sample_.draw_row(random);
    while (is_selected[row]) row = (row + 1) % sample_.size();
    is_selected[row] = true;
    rows_.push_back(row);
  }
}

bool Subset::assign(Indices rows) {
  rows_.assign(rows.begin(), rows.end());
  pivots_.clear();
  for (const Index row : rows) eliminate_row(row);
  return rank() == sample_.cols();
}

void Subset::fit(Vector& coef) {
  const Index p = sample_.cols();
  if (size() > rank()) return solve_least_squares_step(compute_moments(), size(), coef);
  coef.setZero(p);
  for (Index k = rank(); k--;)
    coef[pivots_[k]] = echelon_(k, p) - echelon_.row(k).head(p).dot(coef);
}

Matrix& Subset::compute_moments() {
  gathered_.z = sample_.z(rows_, Eigen::all);
  gathered_.y = sample_.y(rows_);
  gathered_.compute_moments(Vector::Ones(size()), gathered_.y, moments_);
  return moments_;
}

}  // namespace huberfit
