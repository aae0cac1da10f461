#include "solvers/penalised/dual_ascent/dual_ascent.hpp"

#include "base/parallel.hpp"
#include "design/standardisation.hpp"
#include "penalty/optimality.hpp"
#include "solvers/penalised/dual_ascent/packed_rows.hpp"

namespace huberfit {
namespace {

// Runs rounds of sweeps. Between rounds it measures optimality on all of X and selects the columns
// and κ.
class DualAscentSolver {
 public:
  DualAscentSolver(const DualAscentProblem& problem, const DualAscentTargets& targets)
      : problem_(problem),
        targets_(targets),
        rows_(problem.design.rows()),
        cols_(problem.design.cols()),
        first_slope_(problem.design.has_intercept()),
        packed_(problem, targets),
        point_{Vector::Zero(rows_), Vector::Zero(cols_), Vector::Zero(cols_)},
        reentry_counts_(cols_) {
    // A ridge on wide data usually needs no κ.
    if (!problem.has_lasso() && 2 * cols_ > rows_) dual_curvature_ = 1e6;
  }

  void warm_start(const DualAscentState& start) {
    point_.coef = start.coef;
    problem_.design.multiply(start.coef, point_.duals);
    point_.duals = (targets_.y - point_.duals).cwiseMax(targets_.lower).cwiseMin(targets_.upper);
    problem_.design.multiply_transposed(problem_.weights.cwiseProduct(point_.duals), point_.sums);
    if (start.dual_curvature > 0) dual_curvature_ = start.dual_curvature;
    step_sizes_.setOnes(cols_);
    first_round_length_ = 12;
  }

  DualAscentFit solve(double tolerance, int max_sweeps) {
    DualAscentFit fit;
    double amplification = estimate_amplification();
    PrimalDualPoint previous = point_;
    int last_rebalance_sweep = 0;
    for (double round_length = first_round_length_;;) {
      select_step_sizes();
      packed_.pack(point_, step_sizes_);
      const double dual_residual =
          run_round(round_length, tolerance / amplification, max_sweeps, fit.sweeps);
      packed_.unpack(point_);
      fit.optimality = measure_optimality();
      if (fit.optimality <= tolerance || fit.sweeps >= max_sweeps) break;
      if (dual_residual > 0 && dual_residual < kInfinity)
        amplification = std::min(1.5 * fit.optimality / dual_residual, 10 * amplification);
      // Rebalancing after only a few sweeps would amplify slow oscillations.
      if (fit.sweeps > 1.3 * last_rebalance_sweep) {
        rebalance(previous);
        previous = point_, last_rebalance_sweep = fit.sweeps;
      }
      // The work between rounds costs about three sweeps of all of X.
      const double work_ratio =
          problem_.design.stored_count() / (packed_.stored_count() + 8.0 * rows_);
      round_length = std::min(1.5 * round_length, 15 * std::max(work_ratio, 1.0));
    }
    fit.coef = std::move(point_.coef), fit.dual_curvature = dual_curvature_;
    return fit;
  }

 private:
  // Sweeps once, and then until the dual residual is within `target_residual`, or progress is slow
  // after `round_length` sweeps.
  double run_round(double round_length, double target_residual, int max_sweeps, int& sweeps) {
    double dual_residual = kInfinity;
    for (int round_sweeps = 1;
         round_sweeps == 1 || (sweeps < max_sweeps && dual_residual > target_residual);
         ++round_sweeps, ++sweeps) {
      const auto progress = packed_.sweep();
      const double previous_residual = dual_residual;
      dual_residual = progress.dual_residual / (problem_.has_lasso() ? 1 : progress.duals);
      const bool is_support_changing = problem_.has_lasso() && sweeps < 15;
      if (round_sweeps >= round_length &&
          (is_support_changing || dual_residual > 0.7 * previous_residual))
        target_residual = kInfinity;
    }
    return dual_residual;
  }

  // The ratio of optimality to a sweep's dual residual, if the rows' residuals are independent.
  double estimate_amplification() const {
    const double noise = problem_.weights.norm();
    if (problem_.has_lasso()) return 2 * noise / problem_.min_l1_weight;
    const auto squares = problem_.squares.array();
    const auto fractions = (squares > 0).select(squares / (squares + problem_.ridge.array()), 0.0);
    return 0.7 * noise * std::sqrt(fractions.sum());
  }

  // Each active or nearly active slope's contribution to the mean dual curvature, per unit of step
  // size; 0 for the others. A column that has re-entered twice stays, so the selection cannot
  // cycle.
  Eigen::ArrayXd compute_curvature_contributions() {
    Eigen::ArrayXd contributions = problem_.weights.squaredNorm() * problem_.squares;
    contributions.head(first_slope_) = 0;
    for (Index j = first_slope_; j < step_sizes_.size(); ++j) {
      const bool is_near = std::abs(point_.sums[j]) >= 0.85 * problem_.lasso[j];
      reentry_counts_[j] += is_near && step_sizes_[j] == 0;
      if (!is_near && point_.coef[j] == 0 && reentry_counts_[j] < 2) contributions[j] = 0;
    }
    return contributions;
  }

  // The step sizes are 1/ridge, capped so that the largest columns contribute equally to the mean
  // dual curvature, which is then about dual_curvature_.
  void select_step_sizes() {
    const Eigen::ArrayXd contributions = compute_curvature_contributions();
    const auto apply_cap = [&](double cap) {
      step_sizes_ = (contributions > 0)
                        .select((contributions / cap).max(problem_.ridge.array()).inverse(), 0.0);
      return step_sizes_.dot(contributions.matrix());
    };
    const double target_curvature = dual_curvature_;
    double cap = target_curvature / std::max<Index>((contributions > 0).count(), 1);
    if (const double uncapped = apply_cap(kInfinity); uncapped <= target_curvature) {
      if (uncapped > 0) dual_curvature_ = uncapped;
      return;
    }
    for (int trial = 0; trial < 30; ++trial) {
      const double curvature = apply_cap(cap);
      if (curvature > 0.9 * target_curvature) return;
      cap *= target_curvature / curvature;
    }
  }

  // Primal-dual methods are fastest when the primal and dual distances to the optimum are about
  // equal, each in the norm of its own steps (Applegate and others, 2021). An ℓ1 term makes long
  // primal steps riskier.
  void rebalance(const PrimalDualPoint& previous) {
    const auto squared_changes = (point_.coef - previous.coef).array().square();
    const double primal =
        (step_sizes_.array() > 0).select(squared_changes / step_sizes_.array(), 0.0).sum();
    const double dual = problem_.weights.dot((point_.duals - previous.duals).cwiseAbs2());
    const double ratio =
        (problem_.has_lasso() ? 1.3 : 2) * std::sqrt(primal / (dual_curvature_ * dual));
    if (ratio >= 0) dual_curvature_ *= std::clamp(std::sqrt(ratio), 0.1, 10.0);
    dual_curvature_ = std::clamp(dual_curvature_, 1e-3, 1e12);
  }

  // One pass over X gives the optimality of the coefficients, and the sums of the duals.
  double measure_optimality() {
    const CompressedMatrix matrix = problem_.matrix();
    const double* const slopes = point_.coef.data() + first_slope_;
    Eigen::Matrix2Xd totals = Eigen::Matrix2Xd::Zero(2, cols_);
    Vector scores = Vector::Zero(rows_);
    for (Index i = 0; i < rows_; ++i) {
      if (i % 4096 == 0) check_interrupt();
      if (problem_.weights[i] == 0) continue;
      const Index start = matrix.starts[i], end = matrix.starts[i + 1];
      const ColumnView row{matrix.values + start, matrix.indices + start, end - start};
      const double residual = targets_.y[i] - first_slope_ * point_.coef[0] - row.dot(slopes);
      scores[i] = std::clamp(residual, targets_.lower[i], targets_.upper[i]);
      if (scores[i] == 0 && point_.duals[i] == 0) continue;
      const Eigen::Vector2d weighted_pair =
          problem_.weights[i] * Eigen::Vector2d(scores[i], point_.duals[i]);
      if (first_slope_) totals.col(0) += weighted_pair;
      auto slope_totals = totals.rightCols(matrix.cols);
      for (Index k = 0; k < row.size; ++k)
        slope_totals.col(row.rows[k]) += row.values[k] * weighted_pair;
    }
    point_.sums = totals.row(1);
    return totals.allFinite() ? compute_optimality(totals.row(0), scores) : kInfinity;
  }

  double compute_optimality(const Vector& negative_gradients, const Vector& scores) const {
    const double mean_abs_psi = problem_.weights.dot(scores.cwiseAbs());
    double max_violation = 0, squares = 0;
    for (Index j = 0; j < cols_; ++j) {
      if (problem_.squares[j] == 0) continue;
      const double lasso = problem_.lasso[j], ridge = problem_.ridge[j];
      const double kkt_residual =
          compute_kkt_residual(negative_gradients[j], point_.coef[j], lasso, ridge);
      if (problem_.has_lasso()) {
        const double scale = std::sqrt(problem_.squares[j]);
        const double l1_weight = std::max(lasso / scale, problem_.min_l1_weight);
        max_violation = std::max(
            max_violation, compute_kkt_violation(kkt_residual / scale, l1_weight, mean_abs_psi));
      } else {
        squares += kkt_residual * kkt_residual / (problem_.squares[j] + ridge);
      }
    }
    if (problem_.has_lasso()) return max_violation;
    const double psi_rms = std::sqrt(problem_.weights.dot(scores.cwiseAbs2()));
    return compute_kkt_violation(std::sqrt(squares), 0, psi_rms);
  }

  const DualAscentProblem& problem_;
  const DualAscentTargets& targets_;
  Index rows_, cols_, first_slope_;  // first_slope_ is 1 if column 0 is the intercept's
  PackedRows packed_;
  PrimalDualPoint point_;
  Vector step_sizes_;                // 1/(ridge + κ) of the selected slopes
  std::vector<int> reentry_counts_;  // how often each column has re-entered the selection
  double dual_curvature_ = 10, first_round_length_ = 4;
};

}  // namespace

DualAscentProblem::DualAscentProblem(const SparseDesign& x, Weights counts, Vector l1, Vector l2)
    : design(x),
      weights(normalise_weights(counts, x.rows())),
      lasso(std::move(l1)),
      ridge(std::move(l2)),
      squares(x.column_moments(weights).second),
      min_l1_weight((lasso.array() > 0)
                        .select(lasso.array() / squares.array().sqrt(), kInfinity)
                        .minCoeff()) {
  if (design.centre().isZero(0)) return;
  const CompressedMatrix& raw = design.matrix();
  centred_.resize(raw.starts[raw.rows]);
  for (Index k = 0; k < centred_.size(); ++k) {
    centred_[k] = raw.values[k] - design.centre()[raw.indices[k] + 1];
  }
}

CompressedMatrix DualAscentProblem::matrix() const {
  CompressedMatrix view = design.matrix();
  if (centred_.size()) view.values = centred_.data();
  return view;
}

DualAscentFit solve_dual_ascent(const DualAscentProblem& problem, const DualAscentTargets& targets,
                                double tolerance, int max_sweeps, const DualAscentState& start) {
  DualAscentSolver solver(problem, targets);
  if (start.coef.size()) solver.warm_start(start);
  return solver.solve(tolerance, max_sweeps);
}

}  // namespace huberfit
