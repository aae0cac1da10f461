#include "design/sparse.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/parallel.hpp"
#include "design/centre.hpp"

namespace huberfit {

// visit(row, column of the design, centred value) for every stored entry.
template <class Visitor>
void SparseDesign::for_each_entry(Visitor visit) const {
  const auto [rows, cols, order, starts, indices, values] = matrix_;
  if (order == Order::rows) {
    for (Index i = 0; i < rows; ++i) {
      for (auto k = starts[i]; k < starts[i + 1]; ++k) {
        const Index j = indices[k] + intercept_;
        visit(i, j, values[k] - centre_[j]);
      }
    }
  } else {
    for (Index j = intercept_; j < cols + intercept_; ++j) {
      const double centre = centre_[j];
      for (auto k = starts[j - intercept_]; k < starts[j - intercept_ + 1]; ++k) {
        visit(indices[k], j, values[k] - centre);
      }
    }
  }
}

// visit(index, uncentred value) along one row or column of the matrix.
template <class Visitor>
void SparseDesign::for_each_in_line(Order line_order, Index line, Visitor visit) const {
  const auto [rows, cols, order, starts, indices, values] = matrix_;
  if (line_order == order) {
    for (auto k = starts[line]; k < starts[line + 1]; ++k) visit(indices[k], values[k]);
    return;
  }
  for (Index other = 0; other < (order == Order::rows ? rows : cols); ++other) {
    const std::int32_t* end = indices + starts[other + 1];
    const std::int32_t* match = std::lower_bound(indices + starts[other], end, line);
    if (match != end && *match == line) visit(other, values[match - indices]);
  }
}

SparseDesign::SparseDesign(const CompressedMatrix& matrix, bool intercept, Weights weights)
    : Design(matrix.rows, matrix.cols, intercept), matrix_(matrix) {
  if (!intercept) return;
  std::vector<Index> counts(cols());
  for_each_entry([&](Index, Index j, double) { ++counts[j]; });
  const CentreSample sample(rows_, weights);
  for (Index j = 1; j < cols(); ++j) {
    if (counts[j] < rows_) continue;
    Vector column(rows_);
    copy_column(j, column);
    centre_[j] = sample([&](Index i) { return column[i]; });
  }
}

Index SparseDesign::stored_count() const {
  return matrix_.starts[matrix_.order == Order::rows ? matrix_.rows : matrix_.cols] + rows_;
}

// out[line] += Σ_k term(line, k) over the line's entries, summed in registers.
template <class Term>
void SparseDesign::add_line_sums(Index lines, double* out, Term term) const {
  for (Index line = 0; line < lines; ++line) {
    const auto end = matrix_.starts[line + 1];
    auto k = matrix_.starts[line];
    double even = 0, odd = 0;
    for (; k + 1 < end; k += 2) even += term(line, k), odd += term(line, k + 1);
    out[line] += even + (k < end ? odd + term(line, k) : odd);
  }
}

void SparseDesign::multiply(VectorIn coef, VectorOut out) const {
  out.setConstant(intercept_ ? coef[0] : 0.0);
  if (matrix_.order == Order::columns) {
    return for_each_entry([&](Index i, Index j, double x) { out[i] += x * coef[j]; });
  }
  const double *slopes = coef.data() + intercept_, *centre = centre_.data() + intercept_;
  add_line_sums(rows_, out.data(), [&](Index, std::int64_t k) {
    const Index j = matrix_.indices[k];
    return (matrix_.values[k] - centre[j]) * slopes[j];
  });
}

void SparseDesign::multiply_transposed(VectorIn v, VectorOut out) const {
  out.setZero();
  if (intercept_) out[0] = v.sum();
  if (matrix_.order == Order::rows) {
    return for_each_entry([&](Index i, Index j, double x) { out[j] += x * v[i]; });
  }
  add_line_sums(features(), out.data() + intercept_, [&](Index j, std::int64_t k) {
    return (matrix_.values[k] - centre_[j + intercept_]) * v[matrix_.indices[k]];
  });
}

void SparseDesign::copy_rows(Indices indices, RowMatrixOut out) const {
  for (Index k = 0; k < std::ssize(indices); ++k) {
    out.row(k).setZero();
    if (intercept_) out(k, 0) = 1;
    for_each_in_line(Order::rows, indices[k], [&](Index j, double x) {
      out(k, j + intercept_) = x - centre_[j + intercept_];
    });
  }
}

void SparseDesign::copy_column(Index j, VectorOut out) const {
  out.setConstant(j < intercept_);
  if (j < intercept_) return;
  for_each_in_line(Order::columns, j - intercept_,
                   [&](Index i, double x) { out[i] = x - centre_[j]; });
}

OffsetColumn SparseDesign::column_view(Index j, ColumnStorage& storage) const {
  if (j < intercept_ || matrix_.order == Order::rows) return Design::column_view(j, storage);
  const Index start = matrix_.starts[j - intercept_];
  const Index size = matrix_.starts[j - intercept_ + 1] - start;
  const std::int32_t* rows = size == rows_ ? nullptr : matrix_.indices + start;
  return borrow_or_copy_column(j, {matrix_.values + start, rows, size}, storage);
}

ColumnMoments SparseDesign::column_moments(VectorIn weights) const {
  // A column's two sums are adjacent, so that a CSR entry touches one cache line.
  Eigen::Matrix2Xd sums = Eigen::Matrix2Xd::Zero(2, cols());
  if (intercept_) sums.col(0).setConstant(weights.sum());
  for_each_entry([&](Index i, Index j, double x) {
    const double weighted = weights[i] * x;
    sums(0, j) += weighted;
    sums(1, j) += weighted * x;
  });
  return {sums.row(0), sums.row(1)};
}

Vector SparseDesign::compute_squared_norms(VectorIn weights) const {
  Vector sums = Vector::Zero(cols());
  if (intercept_) sums[0] = sum_weights(weights, rows_);
  for_each_entry(
      [&](Index i, Index j, double x) { sums[j] += (weights.size() ? weights[i] : 1) * x * x; });
  return sums;
}

// Adds up each row's outer product. Columns are first regrouped into rows.
Matrix SparseDesign::compute_gram(VectorIn weights) const {
  Matrix sum = Matrix::Zero(cols(), cols());
  std::vector<std::pair<Index, double>> entries;
  const auto add_row = [&](Index i, size_t begin, size_t end) {
    if (i % 256 == 255) check_interrupt();
    const double weight = weights.size() ? weights[i] : 1;
    for (size_t a = begin; a < end && weight != 0; ++a) {
      double* column = &sum(0, entries[a].first);
      const double weighted = weight * entries[a].second;
      if (intercept_) column[0] += weighted;
      for (size_t b = begin; b <= a; ++b) column[entries[b].first] += weighted * entries[b].second;
    }
  };
  if (matrix_.order == Order::rows) {
    for (Index i = 0; i < rows_; ++i) {
      entries.clear();
      for_each_in_line(Order::rows, i, [&](Index j, double x) {
        entries.emplace_back(j + intercept_, x - centre_[j + intercept_]);
      });
      add_row(i, 0, entries.size());
    }
  } else {
    std::vector<size_t> ends(rows_ + 1);
    for_each_entry([&](Index i, Index, double) { ++ends[i + 1]; });
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    entries.resize(ends.back());
    for_each_entry([&](Index i, Index j, double x) { entries[ends[i]++] = {j, x}; });
    for (Index i = 0; i < rows_; ++i) add_row(i, i ? ends[i - 1] : 0, ends[i]);
  }
  if (intercept_) sum(0, 0) = sum_weights(weights, rows_);
  return sum.selfadjointView<Eigen::Upper>();
}

}  // namespace huberfit
