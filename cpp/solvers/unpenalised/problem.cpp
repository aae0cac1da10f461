// The precomputation that all responses of one design share.
#include "solvers/unpenalised/regression.hpp"
#include "solvers/unpenalised/row_kernel.hpp"

namespace huberfit {
namespace {

// Whether a Gram matrix would cost far more than the design itself.
bool is_too_wide_for_gram(const Design& design) {
  const Index cols = design.cols();
  return (cols > 128 && cols > design.rows()) ||
         (cols > 1024 && cols * cols > 2 * design.stored_count());
}

}  // namespace

RegressionProblem::RegressionProblem(const Design& x, Vector row_weights, Vector column_ridge)
    : design(x),
      weights(std::move(row_weights)),
      ridge(std::move(column_ridge)),
      weight_sum(sum_weights(weights, x.rows())),
      matrix_free(is_too_wide_for_gram(x)) {
  if (weights.size() || matrix_free) {
    // Gram matrices skip rows of weight 0, but products with X do not.
    means.resize(design.cols());
    design.multiply_transposed(weights.size() ? weights : Vector::Ones(design.rows()), means);
    require_finite_squares(design, means /= weight_sum);
  }
  if (!matrix_free) {
    whitening = compute_whitening(design, weights, ridge);
    return;
  }
  Vector variances = design.compute_squared_norms(weights) / weight_sum;
  require_finite_squares(design, variances);
  whitening.column_scales = variances.cwiseSqrt();
  if (!design.has_intercept()) means.setZero();
  means[0] = 0;
  variances -= means.cwiseAbs2();
  if (ridge.size()) variances += ridge;
  inverse_scales = (variances.array() > 0).select(variances.array().rsqrt(), 0.0);
  if (RowKernel::is_applicable(design, ridge))
    row_kernel = std::make_shared<RowKernel>(design, ridge);
}

void RegressionProblem::transform_from_basis(const Vector& z, Vector& out) const {
  if (matrix_free) {
    out = z.cwiseProduct(inverse_scales);
    out[0] -= means.dot(out);
  } else {
    out.noalias() = whitening.basis * z;
  }
}

void RegressionProblem::transform_to_basis(const Vector& gradient, Vector& out) const {
  if (matrix_free) {
    out = (gradient - gradient[0] * means).cwiseProduct(inverse_scales);
  } else {
    out.noalias() = whitening.basis.transpose() * gradient;
  }
}

}  // namespace huberfit
