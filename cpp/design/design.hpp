// The interface through which solvers read X.
#pragma once

#include "base/types.hpp"
#include "design/column_view.hpp"

namespace huberfit {

struct ColumnMoments {
  Vector first, second;  // Σ w·x and Σ w·x² of each design column
};

// A read-only, thread-safe view of [1 | X − centre], or of X alone without an intercept.
//
// The centre is the median of a few entries of each column. Subtracting it prevents cancellation
// from an offset such as 1e9, and makes a constant column exactly zero.
class Design {
 public:
  virtual ~Design() = default;

  Index rows() const { return rows_; }
  Index cols() const { return centre_.size(); }      // the intercept's column included
  bool has_intercept() const { return intercept_; }  // whether column 0 is all ones
  const Vector& centre() const { return centre_; }   // one per column; 0 for the intercept
  virtual Index stored_count() const { return rows() * cols(); }  // the cost of one product

  // out = X·coef
  virtual void multiply(VectorIn coef, VectorOut out) const = 0;

  // out = Xᵀ·v
  virtual void multiply_transposed(VectorIn v, VectorOut out) const = 0;

  // out.row(k) = X.row(indices[k])
  virtual void copy_rows(Indices indices, RowMatrixOut out) const = 0;

  // out = X.col(j)
  virtual void copy_column(Index j, VectorOut out) const = 0;

  // Column j, borrowed from X or copied into `storage`. The default calls copy_column() and
  // compresses the result if fewer than 1/8 of its entries are non-zero.
  virtual OffsetColumn column_view(Index j, ColumnStorage& storage) const;

  // `weights` has one entry per row. A NaN or infinity in X makes its column's moments non-finite,
  // even in a row of weight 0. The default calls copy_column().
  virtual ColumnMoments column_moments(VectorIn weights) const;

  // Xᵀ·diag(weights)·X. Weights may be negative or empty (all ones); rows of weight 0 are skipped.
  virtual Matrix compute_gram(VectorIn weights) const;

  // The diagonal of compute_gram(weights).
  virtual Vector compute_squared_norms(VectorIn weights) const;

  // The Gram matrix of X·basis, formed row by row. That keeps the precision which
  // basisᵀ·compute_gram(weights)·basis loses when X is ill-conditioned.
  Matrix compute_gram_in_basis(VectorIn weights, const Matrix& basis) const;

  // Throws std::invalid_argument naming the first NaN or infinity, if there is one.
  void require_finite() const;

  // Convert between this view's coefficients and those of the user's uncentred columns.
  Vector uncentre_coef(Vector coef) const;
  Vector centre_coef(Vector coef) const;

 protected:
  Design(Index rows, Index features, bool intercept)
      : rows_(rows), intercept_(intercept), centre_(Vector::Zero(features + intercept)) {}

  Index features() const { return cols() - intercept_; }

  // Implements column_view() where `raw` is the uncentred column j in the user's array.
  OffsetColumn borrow_or_copy_column(Index j, const ColumnView& raw, ColumnStorage& storage) const;

  // Zeros, except for the intercept's moments.
  ColumnMoments initialise_moments(VectorIn weights) const;

  Index rows_;
  bool intercept_;
  Vector centre_;
};

}  // namespace huberfit
