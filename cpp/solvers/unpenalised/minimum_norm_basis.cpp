#include "solvers/unpenalised/minimum_norm_basis.hpp"

#include "base/parallel.hpp"

namespace huberfit {

Matrix compute_minimum_norm_basis(const RegressionProblem& problem) {
  const Design& design = problem.design;
  Whitening whitening = compute_whitening(design, problem.weights, problem.ridge);
  Matrix& basis = whitening.basis;
  Vector metric = (problem.inverse_scales.array() > 0)
                      .select(problem.inverse_scales.array().square().inverse(), 1.0);
  if (design.has_intercept()) metric[0] = 0;

  // Each aliased column gives a null vector of X. They are orthonormalised in the standardised
  // metric and projected out of the basis, which does not change X·basis.
  std::vector<Vector> null_vectors;
  Vector column(design.rows()), products(design.cols());
  for (const Index j : whitening.aliased) {
    check_interrupt();
    design.copy_column(j, column);
    if (problem.weights.size()) column.array() *= problem.weights.array();
    design.multiply_transposed(column / problem.weight_sum, products);
    Vector null_vector = Vector::Unit(design.cols(), j) - basis * (basis.transpose() * products);
    for (const Vector& previous : null_vectors)
      null_vector -= previous.cwiseProduct(metric).dot(null_vector) * previous;
    null_vector /= std::sqrt(null_vector.cwiseAbs2().dot(metric));
    const Vector coefficients = basis.transpose() * null_vector.cwiseProduct(metric);
    basis.noalias() -= null_vector * coefficients.transpose();
    null_vectors.push_back(std::move(null_vector));
  }
  return std::move(basis);
}

}  // namespace huberfit
