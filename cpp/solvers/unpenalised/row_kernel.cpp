#include "solvers/unpenalised/row_kernel.hpp"

#include "base/parallel.hpp"
#include "design/dense.hpp"
#include "linalg/cholesky.hpp"

namespace huberfit {

bool RowKernel::is_applicable(const Design& design, VectorIn ridge) {
  return ridge.size() > design.rows() &&
         4 * design.stored_count() > design.rows() * design.cols() &&
         ridge.tail(ridge.size() - 1).minCoeff() > 0;
}

RowKernel::RowKernel(const Design& design, VectorIn ridge)
    : design_(design),
      inverse_ridge_((ridge.array() > 0).select(ridge.cwiseInverse(), 0.0)),
      kernel_(Matrix::Zero(design.rows(), design.rows())) {
  constexpr Index kBlockColumns = 480;
  Matrix block(design.rows(), kBlockColumns);
  for (Index first = 0; first < design.cols(); first += kBlockColumns) {
    check_interrupt();
    const Index count = std::min(kBlockColumns, design.cols() - first);
    for (Index k = 0; k < count; ++k) design.copy_column(first + k, block.col(k));
    const DenseDesign transposed(block.data(), count, design.rows(), Order::rows, false);
    kernel_ += transposed.compute_gram(inverse_ridge_.segment(first, count));
  }
}

// With b = right_side, C = diag(curvature) and u = C·X·step, the penalised part of the step is
// Λ⁻¹(b − Xᵀu). So u = √C·(I + √C·K·√C)⁻¹·√C·(X·Λ⁻¹·b + step₀·x₀), where step₀ makes x₀ᵀu = b₀.
bool RowKernel::solve_in_place(VectorIn curvature, VectorOut right_side) const {
  const Vector sqrt_curvature = curvature.cwiseMax(0.0).cwiseSqrt();
  Matrix factor = sqrt_curvature.asDiagonal() * kernel_ * sqrt_curvature.asDiagonal();
  if (!(factor.diagonal().maxCoeff() < 1e13)) return false;
  factor.diagonal().array() += 1;
  if (!factor_cholesky(factor)) return false;
  const auto apply_inverse = [&](Vector& fitted) {
    fitted.array() *= sqrt_curvature.array();
    solve_cholesky(factor, fitted);
    fitted.array() *= sqrt_curvature.array();
  };

  Vector u(sqrt_curvature.size()), product(right_side.size());
  design_.multiply(inverse_ridge_.cwiseProduct(right_side), u);
  apply_inverse(u);
  double unpenalised_step = 0;
  if (inverse_ridge_[0] == 0) {
    Vector column(u.size());
    design_.copy_column(0, column);
    Vector solved_column = column;
    apply_inverse(solved_column);
    if (!(column.dot(solved_column) > 0)) return false;
    unpenalised_step = (right_side[0] - column.dot(u)) / column.dot(solved_column);
    u += unpenalised_step * solved_column;
  }
  design_.multiply_transposed(u, product);
  right_side = inverse_ridge_.cwiseProduct(right_side - product);
  right_side[0] += unpenalised_step;
  return true;
}

}  // namespace huberfit
