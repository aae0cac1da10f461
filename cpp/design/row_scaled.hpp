// diag(factors)·X as a design: precision weights (√w) and class labels (±1) both scale rows.
#pragma once

#include "design/design.hpp"

namespace huberfit {

// Borrows `inner`. The scaled intercept column is no longer all ones, so this view has none;
// convert its coefficients with inner.uncentre_coef().
class RowScaledDesign final : public Design {
 public:
  RowScaledDesign(const Design& inner, Vector factors)
      : Design(inner.rows(), inner.cols(), false), inner_(inner), factors_(std::move(factors)) {}

  Index stored_count() const override { return inner_.stored_count(); }

  void multiply(VectorIn coef, VectorOut out) const override {
    inner_.multiply(coef, out);
    out.array() *= factors_.array();
  }

  void multiply_transposed(VectorIn v, VectorOut out) const override {
    inner_.multiply_transposed(v.cwiseProduct(factors_), out);
  }

  void copy_rows(Indices indices, RowMatrixOut out) const override {
    inner_.copy_rows(indices, out);
    for (Index k = 0; k < std::ssize(indices); ++k) out.row(k) *= factors_[indices[k]];
  }

  void copy_column(Index j, VectorOut out) const override {
    inner_.copy_column(j, out);
    out.array() *= factors_.array();
  }

  ColumnMoments column_moments(VectorIn weights) const override {
    ColumnMoments moments{Vector(cols()), compute_squared_norms(weights)};
    multiply_transposed(weights, moments.first);
    return moments;
  }

  Matrix compute_gram(VectorIn weights) const override {
    return inner_.compute_gram(scale_weights(weights));
  }

  Vector compute_squared_norms(VectorIn weights) const override {
    return inner_.compute_squared_norms(scale_weights(weights));
  }

 private:
  Vector scale_weights(VectorIn weights) const {
    Vector squares = factors_.cwiseAbs2();
    if (weights.size()) squares.array() *= weights.array();
    return squares;
  }

  const Design& inner_;
  Vector factors_;
};

}  // namespace huberfit
