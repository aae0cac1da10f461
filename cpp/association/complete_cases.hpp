// Regression on the covariates in the samples that have a call, from sums over those that have
// none.
#pragma once

#include "base/types.hpp"

namespace huberfit {

// Let Q be the orthonormal covariates and S the score directions, with QᵀS = 0. Removing the rows
// Qₘ and Sₘ leaves the Gram matrix I − QₘᵀQₘ and the cross-products −QₘᵀSₘ. Imputing the variant's
// mean instead would confound it with whatever made the calls fail.
class CompleteCases {
 public:
  // `columns` is [Q | S], and Q has `rank` columns.
  CompleteCases(MatrixIn columns, Index rank);

  void remove_rows(Indices rows);

  // Takes [Q | S]ᵀg for a g that is 0 in the removed rows. Replaces Sᵀg by Sᵀg̃, and returns the
  // sum of squares that the covariates explain.
  double adjust_products(VectorOut products);

  // Of each column of S: the sum of squares of its residuals on the covariates.
  const Vector& residual_fractions() const { return residual_fractions_; }

  // Qᵀg ← the coefficients of g on Q.
  void solve_coefficients(VectorOut products) const;

 private:
  Index rank_;
  RowMatrix rows_;  // padded to whole registers
  RowMatrix sums_;  // Qₘᵀ[Qₘ | Sₘ], then L⁻¹QₘᵀSₘ in the columns of S
  Matrix factor_;
  Vector residual_fractions_;
};

}  // namespace huberfit
