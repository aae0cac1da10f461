#include "solvers/unpenalised/newton.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/conjugate_gradient.hpp"
#include "optimize/line_search.hpp"
#include "solvers/unpenalised/row_kernel.hpp"

namespace huberfit {
namespace {

constexpr double kMinNewtonDamping = 1e-4;

}  // namespace

void Newton::take_step(Iterate& iterate) {
  if (iterate.problem->matrix_free) damping_ = std::max(damping_, kMinNewtonDamping);
  // Near the optimum, a singular Hessian indicates a flat direction, so damping is small. A step
  // longer than 1 is followed by one of at most 1, which reduces the error in the other directions.
  const bool is_near_optimum = iterate.compute_optimality() < 1e-6;
  if (!find_direction(iterate, damping_))
    find_direction(iterate, damping_ = is_near_optimum ? 1e-8 : 1e-2);
  const double t = std::min(find_step_length(iterate),
                            is_near_optimum && last_step_exceeded_one_ ? 1 : kInfinity);
  last_step_exceeded_one_ = t > 1;
  iterate.apply_step(direction_, t);
  if (t < 0.25) {
    damping_ = std::clamp(10 * damping_, 1e-2, 1.0);
  } else if (t > 0.75) {
    damping_ = damping_ > 10 * kMinNewtonDamping ? damping_ / 10 : 0;
  }
}

// ∂ψ/∂τ = (ψ − r·ψ′)/τ, so this is Newton's step for the scores linearised at `tau`.
void Newton::predict_minimum(Iterate& iterate, double tau) {
  if (!iterate.negative_gradient.size() ||
      (iterate.problem->matrix_free && !iterate.problem->row_kernel))
    return;
  fitted_change_.resize(iterate.y.size());
  iterate.loss->curvature(iterate.residuals, iterate.tau, fitted_change_);
  if (iterate.problem->weights.size()) fitted_change_.array() *= iterate.problem->weights.array();
  iterate.scores +=
      (tau / iterate.tau - 1) * (iterate.scores - fitted_change_.cwiseProduct(iterate.residuals));
  iterate.update_gradient();
  if (find_direction(iterate, 0)) iterate.apply_step(direction_);
}

// False if the undamped Hessian is singular.
bool Newton::find_direction(const Iterate& iterate, double damping) {
  check_interrupt();
  const RegressionProblem& problem = *iterate.problem;
  curvature_.resize(iterate.y.size());
  fitted_change_.resize(iterate.y.size());
  iterate.loss->curvature(iterate.residuals, iterate.tau, curvature_);
  if (damping > 0) {
    iterate.loss->weight(iterate.residuals, iterate.tau, fitted_change_);
    curvature_ = (1 - damping) * curvature_ + damping * fitted_change_;
  }
  if (problem.weights.size()) curvature_.array() *= problem.weights.array();
  if (problem.matrix_free) {
    if (!solve_with_row_kernel(iterate)) solve_matrix_free(iterate);
    return true;
  }

  update_hessian(iterate, damping == 0);
  factor_ = hessian_;
  const double max_diagonal = factor_.diagonal().maxCoeff();
  if (damping > 0) factor_.diagonal().array() += 1e-12 * max_diagonal;
  const bool is_factored = factor_cholesky(factor_);
  direction_ = iterate.negative_gradient;
  if (is_factored) solve_cholesky(factor_, direction_);
  return damping > 0 ||
         (is_factored && factor_.diagonal().cwiseAbs2().minCoeff() > 1e-12 * max_diagonal);
}

// Huber's curvature changes only where a residual crosses τ, so the cached Hessian is updated by
// those rows alone. With every row unclipped it is the identity. The update is skipped where
// cancellation would lose precision.
void Newton::update_hessian(const Iterate& iterate, bool is_undamped) {
  const RegressionProblem& problem = *iterate.problem;
  const Whitening& whitening = problem.whitening;
  const bool can_update = is_undamped && whitening.condition < 100 && iterate.mean_curvature > 1e-3;
  if (can_update && !is_hessian_cached_) {
    hessian_.setIdentity(iterate.negative_gradient.size(), iterate.negative_gradient.size());
    hessian_curvature_ = problem.weights.size() ? problem.weights : Vector::Ones(iterate.y.size());
  }
  const auto count_nonzeros = [](const Vector& v) { return (v.array() != 0).count(); };
  if (can_update) hessian_curvature_ = curvature_ - hessian_curvature_;
  if (can_update && count_nonzeros(hessian_curvature_) < count_nonzeros(curvature_)) {
    hessian_ +=
        whitening.compute_gram(problem.design, hessian_curvature_, problem.weight_sum, Vector());
  } else {
    hessian_ =
        whitening.compute_gram(problem.design, curvature_, problem.weight_sum, problem.ridge);
  }
  hessian_curvature_.swap(curvature_);
  is_hessian_cached_ = is_undamped;
}

bool Newton::solve_with_row_kernel(const Iterate& iterate) {
  const RegressionProblem& problem = *iterate.problem;
  if (!problem.row_kernel) return false;
  direction_ = iterate.raw_negative_gradient;
  if (!problem.row_kernel->solve_in_place(curvature_ / problem.weight_sum, direction_))
    return false;
  // The inverse of RegressionProblem::transform_from_basis.
  direction_[0] += problem.means.dot(direction_);
  direction_.array() /= problem.inverse_scales.array();
  return direction_.dot(iterate.negative_gradient) > 0;
}

void Newton::solve_matrix_free(const Iterate& iterate) {
  constexpr double kTolerance = 1e-2;
  constexpr int kMaxIterations = 500;
  const RegressionProblem& problem = *iterate.problem;
  Vector product(iterate.coef.size());
  const auto multiply_hessian = [&](const Vector& v, Vector& out) {
    problem.transform_from_basis(v, coef_change_);
    problem.design.multiply(coef_change_, fitted_change_);
    fitted_change_.array() *= curvature_.array() / problem.weight_sum;
    problem.design.multiply_transposed(fitted_change_, product);
    if (problem.ridge.size()) product += problem.ridge.cwiseProduct(coef_change_);
    problem.transform_to_basis(product, out);
  };
  direction_ = solve_conjugate_gradient(multiply_hessian, iterate.negative_gradient, kTolerance,
                                        kMaxIterations);
}

double Newton::find_step_length(const Iterate& iterate) {
  const RegressionProblem& problem = *iterate.problem;
  problem.transform_from_basis(direction_, coef_change_);
  problem.design.multiply(coef_change_, fitted_change_);
  // The weights are not normalised, so `line` is weight_sum times the objective.
  LineObjective line{*iterate.loss, iterate.tau, iterate.residuals, fitted_change_,
                     problem.weights};
  if (problem.ridge.size()) {
    const auto penalty_change = problem.weight_sum * problem.ridge.cwiseProduct(coef_change_);
    line.penalty_slope = penalty_change.dot(iterate.coef);
    line.penalty_curvature = penalty_change.dot(coef_change_);
  }
  return minimise_along_line(line, problem.weight_sum * iterate.negative_gradient.dot(direction_),
                             {.tolerance = 1e-3});
}

}  // namespace huberfit
