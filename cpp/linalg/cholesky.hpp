// An interruptible Cholesky factorisation, and its triangular solves.
#pragma once

#include "base/types.hpp"

namespace huberfit {

// Overwrites the lower triangle of `a` with L, where a = L·Lᵀ. False if a pivot L_kk² is not above
// `tolerance`·a_kk, that is, if `a` is not numerically positive definite.
bool factor_cholesky(MatrixOut a, double tolerance = 0);

// x ← L⁻¹x and x ← L⁻ᵀx, for the lower triangle L of `factor`.
void solve_lower(MatrixIn factor, VectorOut x);
void solve_upper(MatrixIn factor, VectorOut x);

// x ← (L·Lᵀ)⁻¹x
inline void solve_cholesky(MatrixIn factor, VectorOut x) {
  solve_lower(factor, x);
  solve_upper(factor, x);
}

}  // namespace huberfit
