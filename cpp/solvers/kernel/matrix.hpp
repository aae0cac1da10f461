// A symmetric kernel matrix, and its products with vectors.
#pragma once

#include <vector>

#include "base/types.hpp"

namespace huberfit {

// Borrows the lower triangle of a symmetric matrix, stored row after row.
struct PackedKernel {
  const double* values;
  Index size;

  const double* row(Index i) const { return values + i * (i + 1) / 2; }
  double operator()(Index i, Index j) const { return i < j ? row(j)[i] : row(i)[j]; }

  // scale·K on these rows and columns.
  Matrix copy_block(Indices rows, Indices columns, double scale) const;
};

// Products with K are limited by memory bandwidth, so this minimises the entries read.
class KernelProducts {
 public:
  explicit KernelProducts(PackedKernel kernel) : kernel_(kernel), columns_(kernel.size) {}

  // Returns K·x. For a sparse x, it uses and caches the columns at the non-zero entries.
  Vector multiply(const Vector& x);

 private:
  void cache_columns(const std::vector<Index>& indices);

  PackedKernel kernel_;
  std::vector<Vector> columns_;
  Index cached_count_ = 0;
  bool is_reversed_ = false;  // the row order alternates, to start on the rows still in cache
};

}  // namespace huberfit
