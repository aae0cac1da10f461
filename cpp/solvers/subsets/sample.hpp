// The data of a subset search, in dimensionless coordinates.
#pragma once

#include "base/random.hpp"
#include "solvers/unpenalised/whitening.hpp"

namespace huberfit {

// Column-major data, with the two kernels that dominate the run time of a search.
struct SearchRows {
  Matrix z;
  Vector y;
  Vector weights;  // frequency weights, or empty for ones

  Index size() const { return z.rows(); }
  Index cols() const { return z.cols(); }
  double total_weight() const { return sum_weights(weights, size()); }

  // out = y − z·coef
  void compute_residuals(VectorIn coef, Vector& out) const;

  // The lower triangle of [z r]ᵀ·diag(w)·[z r].
  void compute_moments(VectorIn w, VectorIn r, Matrix& out) const;
};

// Overwrites the lower triangle of `gram` with the Cholesky factor of gram + a small ridge, scaled
// by `total_weight`. The ridge handles rank deficiency, as when the rows omit the level of an
// indicator column.
void factor_with_ridge(MatrixOut gram, double total_weight);

// The weighted least-squares step for residuals r, given the output of compute_moments(w, r).
void solve_least_squares_step(Matrix& moments, double total_weight, Vector& step);

// All rows, as z = X·basis with orthonormal columns. Extreme leverage points are downweighted in
// the basis, so that they cannot cause loss of precision in the other rows.
class Sample : public SearchRows {
 public:
  // Weights must be positive, and most of y of order one.
  Sample(const Design& design, VectorIn y, Vector weights);

  const Whitening& whitening() const { return whitening_; }

  // The weights under which z is orthonormal, or empty for ones.
  const Vector& whitening_weights() const { return whitening_weights_; }

  // A row index, with probability proportional to its weight, or to its leverage.
  Index draw_row(RandomStream& random) const { return find_row_at_quantile(random.draw_uniform()); }
  Index draw_row_by_leverage(RandomStream& random) const;

  // Stratified sample: one row from each of `count` equal strata, which also suits sorted data.
  SearchRows draw_subsample(Index count, RandomStream& random) const;

 private:
  Index find_row_at_quantile(double fraction) const;

  Whitening whitening_;
  Vector whitening_weights_, cumulative_weight_, cumulative_leverage_;
};

}  // namespace huberfit
