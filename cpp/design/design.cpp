#include "design/design.hpp"

#include <array>
#include <stdexcept>
#include <string>

#include "base/parallel.hpp"
#include "base/simd.hpp"
#include "linalg/products.hpp"

namespace huberfit {
namespace {

// Rows per block: few enough that a block of a typical design stays in the first-level cache.
constexpr Index kGramBlock = 48;

// Sums leftᵀ·right over blocks of rows, for products known to be symmetric. A tile of the lower
// triangle stays in registers for a whole block.
class SymmetricSum {
 public:
  explicit SymmetricSum(Index size)
      : size_(size), sum_(RowMatrix::Zero(padded_size(), padded_size())) {}

  // Allocates a block. A row stride that is an odd multiple of kTileWidth avoids cache-set
  // conflicts.
  RowMatrix make_block() const { return RowMatrix::Zero(kGramBlock, padded_size() | kTileWidth); }

  void add(const RowMatrix& left, const RowMatrix& right, Index rows) {
    for (Index i = 0; i < size_; i += kTileHeight) {
      for (Index j = 0; j < std::min(i + kTileHeight, size_); j += kTileWidth) {
        add_tile(&left(0, i), &right(0, j), left.cols(), rows, &sum_(i, j));
      }
    }
  }

  Matrix result() const { return sum_.topLeftCorner(size_, size_).selfadjointView<Eigen::Lower>(); }

 private:
  static constexpr Index kTileHeight = 4, kTileWidth = 2 * kLanes;

  Index padded_size() const { return simd::round_up(size_, kTileWidth); }

  void add_tile(const double* left, const double* right, Index stride, Index rows, double* out) {
    simd::Pack tile[kTileHeight][2] = {};
    for (Index k = 0; k < rows; ++k, left += stride, right += stride) {
      const simd::Pack first = simd::load(right), second = simd::load(right + kLanes);
#pragma GCC unroll 4
      for (Index i = 0; i < kTileHeight; ++i) {
        tile[i][0] += left[i] * first;
        tile[i][1] += left[i] * second;
      }
    }
#pragma GCC unroll 4
    for (Index i = 0; i < kTileHeight; ++i) {
      double* const row = out + i * sum_.cols();
      simd::store(row, simd::load(row) + tile[i][0]);
      simd::store(row + kLanes, simd::load(row + kLanes) + tile[i][1]);
    }
  }

  Index size_;
  RowMatrix sum_;
};

// Calls visit(indices) on blocks of the rows whose weight is not zero.
template <class Visitor>
void for_each_row_block(Index rows, VectorIn weights, Visitor visit) {
  std::array<Index, kGramBlock> indices;
  for (Index i = 0, blocks = 0; i < rows;) {
    Index count = 0;
    for (; i < rows && count < kGramBlock; ++i) {
      indices[count] = i;
      count += !weights.size() || weights[i] != 0;
    }
    visit(Indices(indices.data(), count));
    if (++blocks % 8 == 0) check_interrupt();
  }
}

// The weighted Gram matrix of the rows that fill_block(indices, out) writes.
template <class Fill>
Matrix accumulate_gram(Index rows, Index cols, VectorIn weights, Fill fill_block) {
  SymmetricSum sum(cols);
  RowMatrix block = sum.make_block(), weighted = weights.size() ? block : RowMatrix();
  for_each_row_block(rows, weights, [&](Indices indices) {
    const Index count = std::ssize(indices);
    fill_block(indices, block.topLeftCorner(count, cols));
    bool has_unit_weights = true;
    if (weights.size()) {
      for (Index i : indices) has_unit_weights &= weights[i] == 1;
    }
    for (Index k = 0; k < count && !has_unit_weights; ++k)
      weighted.row(k) = weights[indices[k]] * block.row(k);
    sum.add(has_unit_weights ? block : weighted, block, count);
  });
  return sum.result();
}

// Whether sums over the uncentred column would lose more than two digits.
bool is_offset_dominant(const ColumnView& column, double offset) {
  if (offset == 0) return false;
  const auto is_near = (Eigen::ArrayXd::Map(column.values, column.size) / offset - 1).abs() < 0.01;
  return 2 * is_near.count() > column.size;
}

}  // namespace

OffsetColumn Design::column_view(Index j, ColumnStorage& storage) const {
  Vector values(rows_);
  copy_column(j, values);
  const Index nonzero_count = (values.array() != 0).count();
  if (nonzero_count == 0 || 8 * nonzero_count >= rows_) {
    storage.values = std::move(values);
    return {{storage.values.data(), nullptr, rows_}};
  }
  storage.values.resize(nonzero_count);
  storage.rows.resize(nonzero_count);
  for (Index i = 0, k = 0; i < rows_; ++i) {
    if (values[i] == 0) continue;
    storage.values[k] = values[i];
    storage.rows[k++] = i;
  }
  return {{storage.values.data(), storage.rows.data(), nonzero_count}};
}

OffsetColumn Design::borrow_or_copy_column(Index j, const ColumnView& raw,
                                           ColumnStorage& storage) const {
  if (is_offset_dominant(raw, centre_[j])) return Design::column_view(j, storage);
  return {raw, centre_[j]};
}

ColumnMoments Design::initialise_moments(VectorIn weights) const {
  ColumnMoments moments{Vector::Zero(cols()), Vector::Zero(cols())};
  if (intercept_) moments.first[0] = moments.second[0] = weights.sum();
  return moments;
}

ColumnMoments Design::column_moments(VectorIn weights) const {
  ColumnMoments moments = initialise_moments(weights);
  Vector values(rows_);
  const ColumnView column{values.data(), nullptr, rows_};
  for (Index j = intercept_; j < cols(); ++j) {
    if (j % 256 == 0) check_interrupt();
    copy_column(j, values);
    const auto [first, second] = column.compute_moments(weights.data());
    moments.first[j] = first;
    moments.second[j] = second;
  }
  return moments;
}

Matrix Design::compute_gram(VectorIn weights) const {
  return accumulate_gram(rows(), cols(), weights,
                         [&](Indices indices, RowMatrixOut out) { copy_rows(indices, out); });
}

Matrix Design::compute_gram_in_basis(VectorIn weights, const Matrix& basis) const {
  RowMatrix block(kGramBlock, cols());
  return accumulate_gram(rows(), basis.cols(), weights, [&](Indices indices, RowMatrixOut out) {
    copy_rows(indices, block.topRows(out.rows()));
    compute_cross_product(basis, block.topRows(out.rows()).transpose(), out.transpose());
  });
}

Vector Design::compute_squared_norms(VectorIn weights) const {
  Vector sums = Vector::Zero(cols());
  RowMatrix row(1, cols());
  for (Index i = 0; i < rows(); ++i) {
    const double weight = weights.size() ? weights[i] : 1;
    if (weight == 0) continue;
    copy_rows(Indices(&i, 1), row);
    sums += weight * row.row(0).transpose().cwiseAbs2();
  }
  return sums;
}

void Design::require_finite() const {
  RowMatrix row(1, cols());
  for (Index i = 0; i < rows(); ++i) {
    copy_rows(Indices(&i, 1), row);
    if (row.allFinite()) continue;
    Index j = 0;
    while (std::isfinite(row(0, j))) ++j;
    throw std::invalid_argument(std::string("Input X contains ") +
                                (std::isnan(row(0, j)) ? "NaN" : "infinity") + " in row " +
                                std::to_string(i) + ", column " + std::to_string(j - intercept_));
  }
}

Vector Design::uncentre_coef(Vector coef) const {
  if (intercept_) coef[0] -= centre_.dot(coef);
  return coef;
}

Vector Design::centre_coef(Vector coef) const {
  if (intercept_) coef[0] += centre_.dot(coef);
  return coef;
}

}  // namespace huberfit
