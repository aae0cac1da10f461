#include "solvers/subsets/model.hpp"

#include "base/parallel.hpp"

namespace huberfit {
namespace {

// Writes the Cholesky factor of moments/total_weight to `parameters` and returns its log
// determinant.
double store_ellipsoid(Matrix& moments, double total_weight, Vector& parameters) {
  const Index p = moments.rows() - 1;
  parameters.resize(p * p);
  auto factor = Matrix::Map(parameters.data(), p, p);
  factor = moments.topLeftCorner(p, p) / total_weight;
  factor_with_ridge(factor, 1);
  double sum = 0;
  for (Index j = 0; j < p; ++j) sum += std::log(factor(j, j));
  return sum;
}

}  // namespace

Evaluation LinearModel::evaluate(const SearchRows& rows, VectorIn coef, double guess) {
  rows.compute_residuals(coef, residuals_);
  weights_.resize(rows.size());
  return criterion_.evaluate(residuals_, rows.weights, guess, selector_, weights_);
}

// Under heavy trimming an IRLS step covers only a few percent of the distance to the minimum, so
// `step_multiplier` grows for as long as the extrapolated step lowers the objective.
void LinearModel::refine(const SearchRows& rows, Candidate& candidate, int steps) {
  Vector& coef = candidate.parameters;
  Evaluation& current = candidate.evaluation;
  current = evaluate(rows, coef, current.tau);
  candidate.converged = false;
  double step_multiplier = 1;
  for (int iteration = 0; iteration < steps && !candidate.converged;
       ++iteration, ++candidate.steps) {
    check_interrupt();
    rows.compute_moments(weights_, residuals_, moments_);
    solve_least_squares_step(moments_, rows.total_weight(), step_);
    const double rounding_error = 1e-14 * (1 + coef.norm());
    candidate.converged = step_.norm() <= tolerance_ * current.tau + rounding_error;
    if (step_multiplier > 1 && !candidate.converged) {
      trial_ = coef + step_multiplier * step_;
      const Evaluation extrapolated = evaluate(rows, trial_, current.tau);
      if (extrapolated.objective < current.objective * (1 - 1e-11)) {
        coef.swap(trial_);
        current = extrapolated;
        step_multiplier *= 1.5;
        continue;
      }
    }
    coef += step_;
    current = evaluate(rows, coef, current.tau);
    step_multiplier = step_multiplier > 1 ? 1 : 2;
  }
}

void EllipsoidModel::fit(Subset& subset, Vector& parameters) {
  store_ellipsoid(subset.compute_moments(), subset.size(), parameters);
}

// The score is the determinant for the untrimmed rows, so `steps` = 0 still takes one C-step.
void EllipsoidModel::refine(const SearchRows& rows, Candidate& candidate, int steps) {
  weights_.resize(rows.size());
  double previous = kInfinity, cutoff = 0;
  candidate.converged = false;
  for (int iteration = 0; iteration <= steps && !candidate.converged;
       ++iteration, ++candidate.steps) {
    compute_squared_distances(rows, candidate.parameters, residuals_);
    cutoff = criterion_.evaluate(residuals_, rows.weights, cutoff, selector_, weights_).tau;
    rows.compute_moments(weights_, rows.y, moments_);
    const double log_determinant = store_ellipsoid(moments_, weights_.sum(), candidate.parameters);
    candidate.evaluation = {log_determinant, log_determinant, cutoff};
    candidate.converged = log_determinant > previous - 1e-12;
    previous = log_determinant;
  }
}

Vector EllipsoidModel::compute_squared_distances(const SearchRows& rows, VectorIn weights) {
  Matrix moments;
  Vector parameters, distances;
  rows.compute_moments(weights, rows.y, moments);
  store_ellipsoid(moments, weights.sum(), parameters);
  compute_squared_distances(rows, parameters, distances);
  return distances;
}

// Forward substitution on several rows at once. The constant column contributes the 1.
void EllipsoidModel::compute_squared_distances(const SearchRows& rows, const Vector& parameters,
                                               Vector& out) {
  constexpr int kRows = 4 * kLanes;
  using RowBatch = Eigen::Array<double, kRows, 1>;
  const Index p = rows.cols();
  const auto factor = Matrix::Map(parameters.data(), p, p);
  const Vector inverse = factor.diagonal().cwiseInverse();
  Eigen::Array<double, kRows, Eigen::Dynamic> solved(kRows, p);
  out.resize(rows.size());
  for (Index begin = 0; begin < rows.size(); begin += kRows) {
    if (begin % 4096 == 0) check_interrupt();
    const Index count = std::min<Index>(kRows, rows.size() - begin);
    if (count < kRows) solved.setZero();
    solved.topRows(count) = rows.z.middleRows(begin, count);
    RowBatch sums = RowBatch::Zero();
    for (Index j = 0; j < p; ++j) {
      RowBatch x = solved.col(j);
      for (Index k = 0; k < j; ++k) x -= factor(j, k) * solved.col(k);
      solved.col(j) = x * inverse[j];
      if (j) sums += solved.col(j).square();
    }
    out.segment(begin, count) = sums.head(count);
  }
}

}  // namespace huberfit
