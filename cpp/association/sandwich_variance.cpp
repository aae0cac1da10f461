#include "association/sandwich_variance.hpp"

#include "linalg/cholesky.hpp"
#include "linalg/products.hpp"

namespace huberfit {

SandwichVariance::SandwichVariance(const Matrix& basis, const NullModel& null)
    : curvature_(null.compute_curvature().cwiseMax(1e-6)),  // a whole group may be clipped
      squares_(null.direction().cwiseAbs2()),
      factor_(basis.cols(), basis.cols()) {
  compute_cross_product(basis, Matrix(basis.array().colwise() * curvature_.array()), factor_);
  factor_cholesky(factor_);
  Vector row;
  for (Index i = 0; i < basis.rows(); ++i) {
    solve_lower(factor_, row = basis.row(i));
    squares_[i] /= std::max(1 - curvature_[i] * row.squaredNorm(), 1e-6);
  }
}

Vector SandwichVariance::operator()(const Matrix& basis, MatrixIn dosages) const {
  Matrix work = dosages.array().colwise() * curvature_.array();
  Matrix coef(basis.cols(), dosages.cols());
  compute_cross_product(basis, work, coef);
  for (Index v = 0; v < coef.cols(); ++v) solve_cholesky(factor_, coef.col(v));
  compute_product(basis, coef, work);
  Vector variances(dosages.cols());
  for (Index v = 0; v < coef.cols(); ++v) {
    variances[v] = (dosages.col(v) - work.col(v)).cwiseAbs2().dot(squares_);
  }
  return variances;
}

}  // namespace huberfit
