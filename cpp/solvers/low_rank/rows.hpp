// Products of a block of X's rows with a matrix.
#pragma once

#include "design/sparse.hpp"

namespace huberfit {

// X is dense and column-major, or CSR. A CSR matrix is implicitly centred: X − X.col(0)·meansᵀ.
class RowBlocks {
 public:
  // Borrows X.
  RowBlocks(const Design& x, Vector means, Index responses);

  // The rows in a block: few enough that its residuals stay in cache.
  Index block_rows() const { return block_rows_; }

  // Both use the rows from `first`, as many as `fitted` or `scores` has.
  void multiply(Index first, const Matrix& coef, Matrix& fitted) const;
  void multiply_transposed(Index first, const Matrix& scores, Matrix& sums) const;

 private:
  const DenseDesign* dense_;
  const SparseDesign* sparse_;
  Vector means_;
  Index block_rows_;
};

}  // namespace huberfit
