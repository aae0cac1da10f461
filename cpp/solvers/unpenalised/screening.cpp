// A row with a large residual keeps its sign as τ decreases, so it adds only a linear term to the
// objective. One synthetic clipped row represents all such rows.
#include "solvers/unpenalised/screening.hpp"

#include <vector>

#include "design/dense.hpp"

namespace huberfit {
namespace {

constexpr double kScreeningRadius = 2;        // in units of τ
constexpr double kMaxRetainedFraction = 0.4;  // of the stored entries of X
constexpr int kScreeningAttempts = 3;

// Returns the coefficient change that minimises at `tau`, if the rows outside `retained` stay
// clipped with the same sign.
const RegressionFit& solve_reduced_problem(const Iterate& iterate,
                                           const std::vector<Index>& retained, double tau,
                                           const RegressionOptions& options,
                                           RegressionSolver& solver) {
  const RegressionProblem& problem = *iterate.problem;
  const Index count = std::ssize(retained), cols = problem.design.cols();
  RowMatrix rows(count + 1, cols);
  problem.design.copy_rows(retained, rows.topRows(count));
  Vector y(count + 1), retained_scores(count), weights(problem.weights.size() ? count + 1 : 0);
  for (Index k = 0; k < count; ++k) {
    y[k] = iterate.residuals[retained[k]], retained_scores[k] = iterate.scores[retained[k]];
    if (weights.size()) weights[k] = problem.weights[retained[k]];
  }

  const double weight = weights.size() ? weights[count] = weights.head(count).mean() : 1;
  Vector retained_score_sum(cols);
  DenseDesign(rows.data(), count, cols, Order::rows, false)
      .multiply_transposed(retained_scores, retained_score_sum);
  rows.row(count) = (problem.weight_sum * iterate.raw_negative_gradient - retained_score_sum) /
                    (weight * iterate.tau);
  // Flushes entries whose squares would underflow, which compute_whitening rejects.
  rows = (rows.array().abs() < 1e-140).select(0.0, rows);
  y[count] = 1e30 * iterate.tau;

  const DenseDesign design(rows.data(), count + 1, cols, Order::rows, false);
  return solver.solve(RegressionProblem(design, weights), y, *iterate.loss, Threshold(tau), options,
                      Vector::Zero(cols));
}

}  // namespace

bool solve_with_screening(Iterate& iterate, double tau, RegressionOptions options,
                          int& iterations) {
  const RegressionProblem& problem = *iterate.problem;
  const Index rows = iterate.y.size(), cols = problem.design.cols();
  if (!iterate.negative_gradient.size()) return false;
  const double max_retained_rows = kMaxRetainedFraction * problem.design.stored_count() / cols,
               radius = kScreeningRadius * iterate.tau;
  if (problem.matrix_free || problem.ridge.size() || problem.whitening.is_ill_conditioned ||
      kScreeningRadius * iterate.mean_curvature * rows > max_retained_rows || rows < 20 * cols ||
      rows < 256) {
    return false;
  }

  const auto has_weight = [&](Index i) {
    return !problem.weights.size() || problem.weights[i] > 0;
  };
  std::vector<char> is_retained(rows);
  for (Index i = 0; i < rows; ++i) is_retained[i] = std::abs(iterate.residuals[i]) <= radius;
  const int max_iterations = options.max_iterations;
  RegressionSolver solver;
  Vector new_residuals(rows);
  for (int attempt = 0; attempt < kScreeningAttempts; ++attempt) {
    std::vector<Index> retained;
    for (Index i = 0; i < rows; ++i) {
      if (is_retained[i] && has_weight(i)) retained.push_back(i);
    }
    if (std::ssize(retained) > max_retained_rows || std::ssize(retained) < 2 * cols) return false;
    options.max_iterations = (max_iterations - iterations) / 3;
    const RegressionFit& fit = solve_reduced_problem(iterate, retained, tau, options, solver);
    iterations += fit.iterations;
    if (!fit.converged) return false;

    problem.design.multiply(fit.coef, new_residuals);
    new_residuals = iterate.residuals - new_residuals;
    Index violation_count = 0;
    for (Index i = 0; i < rows; ++i) {
      const bool is_still_clipped =
          (iterate.residuals[i] > 0 ? new_residuals[i] : -new_residuals[i]) >= tau;
      if (!is_still_clipped && !is_retained[i] && has_weight(i))
        is_retained[i] = true, ++violation_count;
    }
    if (violation_count) continue;
    iterate.coef += fit.coef;
    iterate.update_residuals();
    return true;
  }
  return false;
}

}  // namespace huberfit
