#include "solvers/kernel/sketch.hpp"

#include <cmath>
#include <utility>

#include "base/parallel.hpp"
#include "design/dense.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/products.hpp"

namespace huberfit {
namespace {

constexpr Index kPivotBlockSize = 24;

DenseDesign view_leading_columns(const Matrix& matrix, Index count) {
  return DenseDesign(matrix.data(), matrix.rows(), count, Order::columns, false);
}

}  // namespace

KernelSketch::KernelSketch(PackedKernel kernel, bool intercept)
    : kernel_(kernel),
      has_intercept_(intercept),
      columns_(kernel.size, Index(4 * std::sqrt(kernel.size)) + kPivotBlockSize + 1),
      column_count_(intercept),
      last_block_start_(intercept),
      diagonal_remainder_(kernel.size) {
  for (Index i = 0; i < kernel.size; ++i)
    columns_(i, 0) = 1, diagonal_remainder_[i] = std::abs(kernel(i, i));
}

void KernelSketch::set_ridges(const Vector& ridges) {
  if (ridges_.size() && ridges_[0] == ridges[0]) return;
  ridges_ = ridges;
  gram_.resize(0, 0);
  for (bool has_grown = true; has_grown; has_grown = column_count_ > last_block_start_) {
    // The last block of columns estimates the largest eigenvalues of the remainder.
    double mean = 0, trace = 0;
    for (Index i = 0; i < kernel_.size; ++i) trace += diagonal_remainder_[i] / ridges[i];
    for (Index k = last_block_start_; k < column_count_; ++k) {
      const double* column = &columns_(0, k);
#pragma omp simd reduction(+ : mean)
      for (Index i = 0; i < kernel_.size; ++i) {
        mean += column[i] * column[i] / (ridges[i] + diagonal_remainder_[i]);
      }
    }
    condition_ = 1 + (column_count_ > last_block_start_
                          ? std::min(trace, 2 * mean / (column_count_ - last_block_start_))
                          : trace);
    if (condition_ < 1.5 || column_count_ + kPivotBlockSize > columns_.cols()) return;
    add_columns(kPivotBlockSize);
  }
}

// Pivots are a systematic sample of the rows, with probability proportional to remainder/ridge.
void KernelSketch::add_columns(Index count) {
  check_interrupt();
  const Index rows = kernel_.size, rank = column_count_ - has_intercept_;
  double total = 0;
  for (Index i = 0; i < rows; ++i) total += diagonal_remainder_[i] / ridges_[i];
  std::vector<Index> pivots;
  double position = std::fmod(0.618034 * (column_count_ + 1), 1);
  for (Index i = 0; i < rows; ++i) {
    position += count * (diagonal_remainder_[i] / ridges_[i] / total);
    if (position >= 1 && std::ssize(pivots) < count) pivots.push_back(i);
    position -= std::floor(position);
  }
  count = std::ssize(pivots);

  Matrix pivot_rows(rank, count), schur_columns(rows, count);
  for (Index k = 0; k < count; ++k) {
    for (Index j = 0; j < rank; ++j) pivot_rows(j, k) = columns_(pivots[k], j + has_intercept_);
  }
  compute_product(columns_.middleCols(has_intercept_, rank), pivot_rows, schur_columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index k = 0; k < count; ++k)
      schur_columns(i, k) = kernel_(i, pivots[k]) - schur_columns(i, k);
  }
  last_block_start_ = column_count_;
  Vector pivot_entries(count), projection(rows);
  for (Index k = 0; k < count; ++k) {
    const Index pivot = pivots[k], added_count = column_count_ - last_block_start_;
    for (Index j = 0; j < added_count; ++j)
      pivot_entries[j] = columns_(pivot, last_block_start_ + j);
    DenseDesign(&columns_(0, last_block_start_), rows, added_count, Order::columns, false)
        .multiply(pivot_entries, projection);
    // Skips a pivot that is nearly dependent on the previous pivots of this block.
    const double pivot_remainder = schur_columns(pivot, k) - projection[pivot];
    if (!(pivot_remainder > 1e-2 * schur_columns(pivot, k) &&
          pivot_remainder > 1e-13 * kernel_(pivot, pivot)))
      continue;
    const double scale = 1 / std::sqrt(pivot_remainder), *schur_column = &schur_columns(0, k);
    double* column = &columns_(0, column_count_++);
#pragma omp simd
    for (Index i = 0; i < rows; ++i) {
      column[i] = (schur_column[i] - projection[i]) * scale;
      const double remainder = diagonal_remainder_[i] - column[i] * column[i];
      diagonal_remainder_[i] = remainder > 0 ? remainder : 0;
    }
  }
}

Vector KernelSketch::multiply(const Vector& x) const {
  const DenseDesign design = view_leading_columns(columns_, column_count_);
  Vector coef(column_count_), out(kernel_.size);
  design.multiply_transposed(x, coef);
  if (has_intercept_) coef[0] = 0;
  design.multiply(coef, out);
  for (Index i = 0; i < kernel_.size; ++i) out[i] += diagonal_remainder_[i] * x[i];
  return out;
}

// Updates the Gram matrix by the rows that have crossed τ, and factors it again.
void KernelSketch::update_factor(const RowFlags& unclipped) {
  const bool is_first = gram_.rows() != column_count_ || !column_count_;
  if (is_first) {
    row_weights_.setZero(kernel_.size);
    gram_.setZero(column_count_, column_count_);
    for (Index k = has_intercept_; k < column_count_; ++k) gram_(k, k) = 1;
  }
  Vector weight_changes(kernel_.size);
  bool changed = is_first;
  for (Index i = 0; i < kernel_.size; ++i) {
    const double row_weight = unclipped[i] ? 1 / (ridges_[i] + diagonal_remainder_[i]) : 0;
    weight_changes[i] = row_weight - std::exchange(row_weights_[i], row_weight);
    changed |= weight_changes[i] != 0;
  }
  if (!changed || !column_count_) return;
  lower_ = gram_ += view_leading_columns(columns_, column_count_).compute_gram(weight_changes);
  if (!factor_cholesky(lower_)) throw NotPositiveDefiniteError();
}

// Woodbury's identity: a ridge regression of `right_side` on the columns, whose residuals give x.
KernelPoint KernelSketch::solve(const StepEquations& equations) {
  update_factor(equations.unclipped);
  const DenseDesign design = view_leading_columns(columns_, column_count_);
  KernelPoint step(kernel_.size);
  Vector coef(column_count_), projection(kernel_.size);
  for (Index i = 0; i < kernel_.size; ++i) step.dual[i] = row_weights_[i] * equations.right_side[i];
  design.multiply_transposed(step.dual, coef);
  if (has_intercept_) coef[0] -= equations.dual_sum;
  solve_cholesky(lower_, coef);
  design.multiply(coef, projection);
  for (Index i = 0; i < kernel_.size; ++i) step.dual[i] -= row_weights_[i] * projection[i];
  if (has_intercept_) {
    step.intercept = coef[0];
    step.dual += (equations.dual_sum - step.dual.sum()) / row_weights_.sum() *
                 row_weights_;  // corrects rounding error
  }
  return step;
}

}  // namespace huberfit
