// A compressed sparse matrix, by rows or by columns, as a design. It is never made dense.
#pragma once

#include <cstdint>

#include "design/dense.hpp"

namespace huberfit {

// Borrowed CSR or CSC arrays, with sorted indices and no duplicates.
struct CompressedMatrix {
  Index rows, cols;
  Order order;
  const std::int64_t* starts;
  const std::int32_t* indices;
  const double* values;
};

// Only columns with every entry stored are centred: one that holds a zero has no large offset.
class SparseDesign final : public Design {
 public:
  SparseDesign(const CompressedMatrix& matrix, bool intercept, Weights weights = Vector());

  Index stored_count() const override;
  void multiply(VectorIn coef, VectorOut out) const override;
  void multiply_transposed(VectorIn v, VectorOut out) const override;
  void copy_rows(Indices indices, RowMatrixOut out) const override;
  void copy_column(Index j, VectorOut out) const override;
  OffsetColumn column_view(Index j, ColumnStorage& storage) const override;
  ColumnMoments column_moments(VectorIn weights) const override;
  Matrix compute_gram(VectorIn weights) const override;
  Vector compute_squared_norms(VectorIn weights) const override;

  const CompressedMatrix& matrix() const { return matrix_; }

 private:
  template <class Term>
  void add_line_sums(Index lines, double* out, Term term) const;
  template <class Visitor>
  void for_each_entry(Visitor visit) const;
  template <class Visitor>
  void for_each_in_line(Order line_order, Index line, Visitor visit) const;

  CompressedMatrix matrix_;
};

}  // namespace huberfit
