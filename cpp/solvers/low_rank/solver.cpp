#include "solvers/low_rank/solver.hpp"

#include <cmath>
#include <utility>

#include "base/parallel.hpp"
#include "optimize/continuation.hpp"
#include "stats/median.hpp"

namespace huberfit {

LowRankSolver::LowRankSolver(RowBlocks x, Eigen::Map<const Matrix> y, Vector sqrt_weights,
                             Vector metric, SingularVectorFunction compute_singular_vectors)
    : x_(std::move(x)),
      y_(y),
      coef_(Matrix::Zero(metric.size(), y_.cols())),
      sqrt_weights_(std::move(sqrt_weights)),
      metric_(std::move(metric)),
      prox_(metric_.size() - 1, y_.cols(), std::move(compute_singular_vectors)) {}

LowRankSolution LowRankSolver::solve(MatrixPenalty penalty, double tau, double tolerance,
                                     int max_iterations) {
  for (const double stage_tau :
       make_continuation_schedule(compute_median_abs_residual() / 2, 3 * tau, 4)) {
    run_proximal_gradient({penalty.nuclear * stage_tau / tau, penalty.ridge * stage_tau / tau},
                          stage_tau, 1e-2, 50);
  }
  return run_proximal_gradient(penalty, tau, tolerance, max_iterations);
}

Matrix LowRankSolver::compute_initial_negative_gradient(double tau) {
  Point zero;
  zero.coef.setZero(coef_.rows(), coef_.cols());
  evaluate_gradient(zero, tau);
  return zero.negative_gradient;
}

// Uses the first block of rows only.
double LowRankSolver::compute_median_abs_residual() const {
  Matrix block(std::min(x_.block_rows(), y_.rows()), y_.cols());
  x_.multiply(0, coef_, block);
  for (Index k = 0; k < block.cols(); ++k) {
    for (Index i = 0; i < block.rows(); ++i)
      block(i, k) = (y_(i, k) - block(i, k)) / sqrt_weights_[i];
  }
  return QuantileSelector().median_abs(Eigen::Map<const Vector>(block.data(), block.size()));
}

LowRankSolution LowRankSolver::run_proximal_gradient(MatrixPenalty penalty, double tau,
                                                     double tolerance, int max_iterations) {
  Point current, extrapolated, next;
  current.coef = coef_;
  evaluate_gradient(current, tau);
  double momentum = 1, extrapolation = 0, optimality = kInfinity;
  int iterations = 0;
  bool converged = false;
  while (!converged && iterations < max_iterations) {
    ++iterations;
    if (extrapolation) evaluate_gradient(extrapolated, tau);
    const Point& start = extrapolation ? extrapolated : current;
    take_proximal_step(start, penalty, tau, start.compute_absolute_tolerance(tolerance), next);
    const double previous_optimality =
        std::exchange(optimality, compute_optimality(next, penalty.ridge));
    converged = optimality <= next.compute_absolute_tolerance(tolerance);
    const Matrix change = next.coef - current.coef, reverse_step = start.coef - next.coef;
    // Momentum costs a second pass over X, so it restarts while convergence is fast without it, or
    // if it opposes the step.
    if (optimality < 0.4 * previous_optimality || compute_inner_product(reverse_step, change) > 0)
      momentum = 1;
    const double next_momentum = (1 + std::sqrt(1 + 4 * momentum * momentum)) / 2;
    extrapolation = (std::exchange(momentum, next_momentum) - 1) / next_momentum;
    extrapolated.coef = next.coef + extrapolation * change;
    std::swap(current, next);
  }
  coef_ = current.coef;
  return {coef_, prox_.rank(), iterations, converged};
}

// Backtracks until the measured curvature is at most 1.1 times the assumed curvature.
void LowRankSolver::take_proximal_step(const Point& start, MatrixPenalty penalty, double tau,
                                       double absolute_tolerance, Point& end) {
  const Index feature_count = metric_.size() - 1, response_count = y_.cols();
  Matrix linear_term(feature_count, response_count), slopes(feature_count, response_count);
  Vector curvature(feature_count);
  end.coef.resize(feature_count + 1, response_count);
  for (int trial = 0; trial < 60; ++trial) {
    for (Index j = 0; j < feature_count; ++j) curvature[j] = curvature_scale_ * metric_[j + 1];
    for (Index k = 0; k < response_count; ++k) {
      end.coef(0, k) =
          start.coef(0, k) + start.negative_gradient(0, k) / (curvature_scale_ * metric_[0]);
      for (Index j = 0; j < feature_count; ++j) {
        slopes(j, k) = start.coef(j + 1, k);
        linear_term(j, k) = curvature[j] * slopes(j, k) + start.negative_gradient(j + 1, k);
      }
    }
    prox_.apply(linear_term, curvature, penalty, absolute_tolerance / 4, slopes);
    for (Index k = 0; k < response_count; ++k)
      std::copy_n(&slopes(0, k), feature_count, &end.coef(1, k));
    evaluate_gradient(end, tau);
    const Matrix change = end.coef - start.coef;
    const double change_norm2 = compute_inner_product(change, change);
    if (change_norm2 <= 1e-28 * end.coef_norm * end.coef_norm) return;
    const Matrix gradient_change = start.negative_gradient - end.negative_gradient;
    double directional_curvature = 0;
    for (Index k = 0; k < response_count; ++k)
      directional_curvature += change.col(k).dot(gradient_change.col(k));
    const double measured_scale = directional_curvature / change_norm2;
    const bool accepted = measured_scale <= 1.1 * curvature_scale_;
    curvature_scale_ = std::max(measured_scale, (accepted ? 0.6 : 1.5) * curvature_scale_);
    if (accepted) return;
  }
}

void LowRankSolver::evaluate_gradient(Point& point, double tau) const {
  point.negative_gradient.setZero(coef_.rows(), coef_.cols());
  Matrix block, sums(coef_.rows(), coef_.cols());
  double score_norm2 = 0;
  for (Index first = 0; first < y_.rows(); first += x_.block_rows()) {
    check_interrupt();
    const Index count = std::min(x_.block_rows(), y_.rows() - first);
    block.resize(count, y_.cols());
    x_.multiply(first, point.coef, block);
    for (Index k = 0; k < y_.cols(); ++k) {
      const double *y = y_.data() + first + k * y_.rows(), *sqrt_weights = &sqrt_weights_[first];
      double* values = &block(0, k);
#pragma omp simd reduction(+ : score_norm2)
      for (Index i = 0; i < count; ++i) {
        const double residual = y[i] - values[i], bound = tau * sqrt_weights[i];
        const double lower_clipped = residual > -bound ? residual : -bound;
        values[i] = lower_clipped < bound ? lower_clipped : bound;
        score_norm2 += values[i] * values[i];
      }
    }
    x_.multiply_transposed(first, block, sums);
    point.negative_gradient += sums;
  }
  point.score_norm = std::sqrt(score_norm2);
  point.coef_norm = std::sqrt(compute_inner_product(point.coef, point.coef));
}

double LowRankSolver::compute_inner_product(const Matrix& a, const Matrix& b) const {
  double sum = 0;
  for (Index k = 0; k < a.cols(); ++k) sum += a.col(k).cwiseProduct(metric_).dot(b.col(k));
  return sum;
}

// The norm of the loss's gradient plus a subgradient of the penalty, in the inverse metric.
double LowRankSolver::compute_optimality(const Point& point, double ridge) const {
  double sum = 0;
  for (Index k = 0; k < coef_.cols(); ++k) {
    sum += point.negative_gradient(0, k) * point.negative_gradient(0, k) / metric_[0];
#pragma omp simd reduction(+ : sum)
    for (Index j = 1; j < coef_.rows(); ++j) {
      const double penalty_gradient = prox_.subgradient()(j - 1, k) + ridge * point.coef(j, k);
      sum += (point.negative_gradient(j, k) - penalty_gradient) *
             (point.negative_gradient(j, k) - penalty_gradient) / metric_[j];
    }
  }
  return std::sqrt(sum);
}

}  // namespace huberfit
