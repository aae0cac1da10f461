// The coordinates in which a design is orthonormal.
#pragma once

#include <vector>

#include "design/design.hpp"

namespace huberfit {

// basisᵀ·(XᵀWX/Σw + diag(ridge))·basis = I, so basis·basisᵀ is the inverse of that matrix.
//
// Columns are taken in order. A column in the span of earlier ones, to rounding error, is aliased:
// its row of the basis is zero, and so is its coefficient in every fit.
struct Whitening {
  Matrix basis;  // cols × rank
  std::vector<Index> aliased;
  Vector column_scales;  // √diag(XᵀWX/Σw)
  double condition = 1;  // factor by which the basis amplifies rounding errors
  // If true, Gram matrices are computed from X·basis, because transforming XᵀWX loses precision.
  bool is_ill_conditioned = false;

  // basisᵀ·(Xᵀ·diag(row_weights)·X/weight_sum + diag(ridge))·basis
  Matrix compute_gram(const Design& design, VectorIn row_weights, double weight_sum,
                      VectorIn ridge) const;
};

// `ridge` is one value per column, or empty. Throws if X is not finite.
Whitening compute_whitening(const Design& design, Weights weights, VectorIn ridge);

// Throws std::invalid_argument unless `squared_norms`, one per column, are all finite.
void require_finite_squares(const Design& design, VectorIn squared_norms);

}  // namespace huberfit
