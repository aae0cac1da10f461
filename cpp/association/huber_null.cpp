#include "association/huber_null.hpp"

#include <cmath>

#include "stats/h1_variance.hpp"

namespace huberfit {
namespace {

Vector compute_huber_scores(VectorIn residuals, double tau) {
  Vector psi(residuals.size());
  get_huber_loss().psi(residuals, tau, psi);
  return psi;
}

double compute_clipped_fraction(VectorIn residuals, Weights weights, double tau) {
  const auto is_clipped = (residuals.array().abs() > tau).cast<double>();
  return weights.size() ? is_clipped.matrix().dot(weights) / weights.sum() : is_clipped.mean();
}

}  // namespace

HuberNull::HuberNull(MatrixIn basis, Vector residuals, double tau, const ThresholdRule* rule)
    : NullModel(basis, compute_huber_scores(residuals, tau), tau),
      residuals_(std::move(residuals)),
      rule_(rule) {
  const double n = basis.rows(), rank = basis.cols() + 1;
  const CurvatureMoments curvature = estimate_huber_curvature(residuals_, Vector(), tau, rank);
  clipped_fraction_ = compute_clipped_fraction(residuals_, Vector(), tau);
  slope_ = curvature.mean;
  error_factor_ = compute_h1_scale(std::sqrt(n - rank), curvature, n, rank) * slope_;
}

void HuberNull::refit(const Variant& variant, const ScoreStatistic& statistic,
                      const AdjustedDosages& dosages, RefitWorkspace& workspace,
                      Association& row) const {
  const Index n = workspace.basis.rows(), last = workspace.basis.cols();
  const Vector& weights = dosages.weights;
  if (!workspace.design) {
    workspace.columns.resize(n, last + 1);
    workspace.columns.leftCols(last) = workspace.basis;
    workspace.design.emplace(workspace.columns.data(), n, last + 1, Order::columns, false);
  }
  const double length = dosages.values.norm();
  workspace.columns.col(last) = dosages.values / length;
  // Without missing calls the columns are orthonormal, so one factorisation serves all variants.
  if (!workspace.problem || weights.size() || workspace.problem->weights.size()) {
    workspace.problem.emplace(*workspace.design, weights);
  }
  Vector start = Vector::Zero(last + 1);
  start[last] = statistic.beta * length;
  const RegressionFit& fit =
      workspace.solver.solve(*workspace.problem, residuals_, get_huber_loss(),
                             rule_ ? Threshold(*rule_) : tau_, {}, start);
  if (!fit.converged) {
    row.status = kRefitFailed;
    return;
  }
  double scale = 0;
  if (fit.tau > 0) {
    Vector psi = compute_huber_scores(fit.residuals, fit.tau);
    if (weights.size()) psi.array() *= weights.array();
    scale = compute_h1_scale(compute_scaled_norm(psi),
                             estimate_huber_curvature(fit.residuals, weights, fit.tau, last + 1),
                             variant.call_count, last + 1);
  }
  set_effect(fit.coef[last] / length, scale / length, row);
  row.tau = fit.tau;
  row.clipped = compute_clipped_fraction(fit.residuals, weights, fit.tau);
  row.refitted = true;
}

Vector HuberNull::compute_curvature() const {
  Vector curvature(residuals_.size());
  get_huber_loss().curvature(residuals_, tau_, curvature);
  return curvature;
}

}  // namespace huberfit
