#include "solvers/kernel/bordered.hpp"

#include <Eigen/LU>
#include <algorithm>

#include "base/parallel.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/products.hpp"

namespace huberfit {

BorderedFactor::BorderedFactor(PackedKernel kernel, Vector ridges, bool intercept,
                               RowFlags unclipped)
    : kernel_(kernel),
      ridges_(std::move(ridges)),
      has_intercept_(intercept),
      is_factored_(std::move(unclipped)),
      border_cache_(kernel.size + 1) {
  // In descending order, each column of the factor is read from one row of the packed K.
  for (Index i = kernel.size - 1; i >= 0; --i) {
    if (is_factored_[i]) factored_rows_.push_back(i);
  }
  const Index size = std::ssize(factored_rows_);
  lower_.resize(size, size);
  for (Index j = 0; j < size; ++j) {
    if (j % 256 == 255) check_interrupt();
    const double* row = kernel_.row(factored_rows_[j]);
    for (Index i = std::max<Index>(j - 64, 0); i < j; ++i) lower_(i, j) = 0;
    for (Index i = j; i < size; ++i) lower_(i, j) = row[factored_rows_[i]];
    lower_(j, j) += ridges_[factored_rows_[j]];
  }
  if (!factor_cholesky(lower_)) throw NotPositiveDefiniteError();
}

Index BorderedFactor::count_changed_rows(const RowFlags& unclipped) const {
  Index count = 0;
  for (Index i = 0; i < kernel_.size; ++i) count += unclipped[i] != is_factored_[i];
  return count;
}

Matrix BorderedFactor::compute_border_columns(const std::vector<Index>& keys) const {
  const Index size = lower_.rows(), count = std::ssize(keys);
  Matrix columns(size, count);
  for (Index k = 0; k < count; ++k) {
    const Index key = keys[k];
    for (Index j = 0; j < size; ++j) {
      const Index row = factored_rows_[j];
      columns(j, k) = key == kInterceptKey ? 1 : is_factored_[key] ? row == key : kernel_(key, row);
    }
  }
  constexpr Index kBlockColumns = 64;
  for (Index first = 0; first < count; first += kBlockColumns) {
    check_interrupt();
    auto block = columns.middleCols(first, std::min(kBlockColumns, count - first));
    if (block.cols() == 1)
      solve_lower(lower_, block.col(0));
    else
      lower_.triangularView<Eigen::Lower>().solveInPlace(block);
  }
  return columns;
}

Matrix BorderedFactor::get_border_columns(const std::vector<Index>& keys) {
  std::vector<Index> uncached_keys;
  for (const Index key : keys) {
    if (!border_cache_[key + 1].size()) uncached_keys.push_back(key);
  }
  const Matrix new_columns = compute_border_columns(uncached_keys);
  for (Index k = 0; k < new_columns.cols(); ++k)
    border_cache_[uncached_keys[k] + 1] = new_columns.col(k);
  Matrix columns(lower_.rows(), keys.size());
  for (Index k = 0; k < columns.cols(); ++k) columns.col(k) = border_cache_[keys[k] + 1];
  return columns;
}

KernelPoint BorderedFactor::solve(const StepEquations& equations) {
  std::vector<Index> keys;
  for (const char is_removed : {1, 0}) {
    for (Index i = 0; i < kernel_.size; ++i) {
      if (is_factored_[i] == is_removed && equations.unclipped[i] != is_removed) keys.push_back(i);
    }
  }
  if (has_intercept_) keys.push_back(kInterceptKey);
  const Index size = lower_.rows(), count = std::ssize(keys);
  const auto is_added = [&](Index key) { return key != kInterceptKey && !is_factored_[key]; };

  Vector factor_solution(size), border_solution(count);
  for (Index j = 0; j < size; ++j) {
    factor_solution[j] =
        equations.unclipped[factored_rows_[j]] ? equations.right_side[factored_rows_[j]] : 0;
  }
  solve_lower(lower_, factor_solution);
  const Matrix columns = get_border_columns(keys);
  Matrix schur(count, count);  // the negated Schur complement of the border
  compute_cross_product(columns, columns, schur);
  for (Index k = 0; k < count; ++k) {
    border_solution[k] =
        columns.col(k).dot(factor_solution) - (keys[k] == kInterceptKey ? equations.dual_sum : 0);
    if (!is_added(keys[k])) continue;
    border_solution[k] -= equations.right_side[keys[k]];
    schur(k, k) -= ridges_[keys[k]];
    for (Index i = k; i < count; ++i)
      schur(i, k) -= keys[i] == kInterceptKey ? 1 : kernel_(keys[i], keys[k]);
  }
  schur.triangularView<Eigen::StrictlyUpper>() = schur.transpose();
  if (count) border_solution = schur.partialPivLu().solve(border_solution).eval();
  for (Index k = 0; k < count; ++k) factor_solution -= border_solution[k] * columns.col(k);
  solve_upper(lower_, factor_solution);

  KernelPoint step(kernel_.size);
  for (Index j = 0; j < size; ++j) step.dual[factored_rows_[j]] = factor_solution[j];
  for (Index k = 0; k < count; ++k) {
    if (keys[k] == kInterceptKey) step.intercept = border_solution[k];
    if (keys[k] != kInterceptKey) step.dual[keys[k]] = is_added(keys[k]) ? border_solution[k] : 0;
  }
  return step;
}

}  // namespace huberfit
