// A dense matrix in either memory order, as a design.
#pragma once

#include "design/design.hpp"

namespace huberfit {

enum class Order { rows, columns };

class DenseDesign final : public Design {
 public:
  // Borrows `values`, which must be contiguous. Rows of weight 0 do not influence the centre.
  DenseDesign(const double* values, Index rows, Index features, Order order, bool intercept,
              Weights weights = Vector());

  void multiply(VectorIn coef, VectorOut out) const override;
  void multiply_transposed(VectorIn v, VectorOut out) const override;
  void copy_rows(Indices indices, RowMatrixOut out) const override;
  void copy_column(Index j, VectorOut out) const override;
  OffsetColumn column_view(Index j, ColumnStorage& storage) const override;
  ColumnMoments column_moments(VectorIn weights) const override;

  // The borrowed, uncentred matrix, for kernels that need more than the products above.
  const double* values() const { return values_; }
  Order order() const { return order_; }

 private:
  bool has_narrow_rows() const;
  double at(Index i, Index j) const {
    return values_[order_ == Order::rows ? i * features() + j : j * rows_ + i];
  }

  const double* values_;
  Order order_;
};

}  // namespace huberfit
