#include "solvers/penalised/tall/gram_model.hpp"

#include "base/parallel.hpp"
#include "penalty/optimality.hpp"

namespace huberfit {

GramModel::GramModel(const PenalisedProblem& problem, const Matrix& gram, double response_scale)
    : problem_(problem),
      gram_(gram),
      response_scale_(response_scale),
      inverse_scales_((problem.scales.array() > 0).select(problem.scales.cwiseInverse(), 0.0)),
      penalty_{Vector(gram.rows()),
               Vector(gram.rows()),
               {},
               problem.penalty.first_nonnegative.value_or(gram.rows())},
      hessian_(standardise_gram(gram)) {
  for (Index j = 0; j < gram.rows(); ++j) {
    const Indices block = problem.get_block(j);
    if (block.front() == j) penalty_.blocks.append(block);
  }
}

// The means are zero unless column 0 is the intercept's.
Vector GramModel::convert_to_design_coef(const Vector& coef) const {
  Vector raw = coef.cwiseProduct(inverse_scales_);
  raw[0] -= problem_.means.dot(raw);
  return raw;
}

Vector GramModel::convert_from_design_coef(const Vector& raw) const {
  Vector coef = raw.cwiseProduct(problem_.scales);
  coef[0] += problem_.means.dot(raw);
  return coef;
}

Matrix GramModel::standardise_gram(const Matrix& gram) const {
  const Vector& means = problem_.means;
  Matrix result(gram.rows(), gram.cols());
  for (Index k = 0; k < gram.cols(); ++k) {
    result.col(k) = gram.col(k) - means[k] * gram.col(0);
    result.col(k) -= result(0, k) * means;
    result.col(k).array() *= inverse_scales_[k] * inverse_scales_.array();
  }
  // Duplicate columns must not make the model singular.
  result.diagonal().array() += 1e-10 * gram(0, 0) * inverse_scales_[0] * inverse_scales_[0];
  return result;
}

void GramModel::set_alpha(double alpha) {
  min_l1_weight_ = alpha / (response_scale_ * problem_.max_inverse_l1_weight);
  for (Index j = 0; j < gram_.rows(); ++j) {
    const auto [lasso, ridge] = problem_.compute_penalty_weights(j, alpha);
    penalty_.lasso[j] = lasso / response_scale_, penalty_.ridge[j] = ridge;
  }
}

ModelPoint GramModel::make_measured_point(const Vector& coef, const FoldSums& sums) const {
  // Under a tiny τ few rows or none are unclipped, so their fraction needs a lower bound.
  const double min_fraction =
      0.2 * sums.mean_abs_psi / std::max(sums.median_abs_residual, sums.mean_abs_psi);
  ModelPoint point{coef,
                   (sums.negative_gradients - sums.negative_gradients[0] * problem_.means)
                       .cwiseProduct(inverse_scales_),
                   std::max(sums.unclipped_fraction, min_fraction), sums.mean_abs_psi,
                   sums.median_abs_residual};
  point.optimality = compute_optimality(point);
  return point;
}

double GramModel::compute_optimality(const ModelPoint& point) const {
  if (!point.negative_gradient.allFinite()) return kInfinity;
  double max_violation = 0;
  const Vector kkt_residuals = penalty_.compute_kkt_residuals(point.coef, point.negative_gradient);
  for (Index j = 0; j < kkt_residuals.size(); ++j) {
    const double l1_weight = penalty_.lasso[j] > 0 ? penalty_.lasso[j] : min_l1_weight_;
    max_violation = std::max(
        max_violation, compute_kkt_violation(kkt_residuals[j], l1_weight, point.mean_abs_psi));
  }
  return max_violation;
}

std::pair<double, double> GramModel::compute_end_slopes(const ModelPoint& start,
                                                        const ModelPoint& end) const {
  const Vector step = end.coef - start.coef;
  const double chord = penalty_.compute_norm_change(start.coef, end.coef) +
                       penalty_.ridge.dot(step.cwiseProduct(end.coef + start.coef)) / 2;
  return {chord - start.negative_gradient.dot(step), chord - end.negative_gradient.dot(step)};
}

void GramModel::rescale_hessian(const ModelPoint& current) {
  hessian_ *= current.unclipped_fraction / unclipped_fraction_;
  unclipped_fraction_ = current.unclipped_fraction;
}

// The BFGS update, with Powell's damping.
void GramModel::apply_bfgs_update(const ModelPoint& start, const ModelPoint& current) {
  constexpr double kMinCurvatureRatio = 0.05;
  const Vector step = current.coef - start.coef, expected = hessian_ * step;
  Vector gradient_change = start.negative_gradient - current.negative_gradient;
  const double model_curvature = step.dot(expected), observed_curvature = step.dot(gradient_change);
  if (!(model_curvature > 0) || expected.lpNorm<Eigen::Infinity>() < 100 * kGradientNoise) return;
  if (observed_curvature < kMinCurvatureRatio * model_curvature) {
    gradient_change = expected + (1 - kMinCurvatureRatio) * model_curvature /
                                     (model_curvature - observed_curvature) *
                                     (gradient_change - expected);
  }
  const double curvature = step.dot(gradient_change);
  // No Hessian has a diagonal above 1, so such a gradient change is mostly measurement error.
  if (gradient_change.cwiseAbs2().maxCoeff() > 2 * curvature) return;
  for (Index k = 0; k < step.size(); ++k) {
    hessian_.col(k) +=
        gradient_change[k] / curvature * gradient_change - expected[k] / model_curvature * expected;
  }
}

void GramModel::set_hessian(const Matrix& design_hessian, const ModelPoint& current) {
  // The Gram matrix bounds the step along directions in which no unclipped row gives curvature.
  hessian_ = standardise_gram(design_hessian + 1e-3 * current.unclipped_fraction * gram_);
  unclipped_fraction_ = current.unclipped_fraction;
}

bool GramModel::minimise(ModelPoint& point, double tolerance) const {
  // A factorisation costs about as much as this many sweeps.
  const Index period = 3 + point.coef.size() / 8;
  for (Index sweeps = 1; sweeps <= 100 * period; ++sweeps) {
    sweep(point);
    if (sweeps % period == 0) take_newton_step(point);
    if (compute_optimality(point) <= tolerance) return true;
  }
  return false;
}

void GramModel::sweep(ModelPoint& point) const {
  if (point.coef.size() > 100) check_interrupt();
  for (Index b = 0; b < penalty_.blocks.size(); ++b) {
    const Indices block = penalty_.blocks[b];
    const Index j = block.front();
    if (block.size() > 1) update_group(block, point);
    if (block.size() > 1 || inverse_scales_[j] == 0) continue;
    const double diagonal = hessian_(j, j);
    const double next = soft_threshold(diagonal * point.coef[j] + point.negative_gradient[j],
                                       penalty_.lasso[j], j >= penalty_.first_nonnegative) /
                        (diagonal + penalty_.ridge[j]);
    set_coefficient(j, next, point);
  }
}

// A proximal gradient step. By Gershgorin's theorem, the absolute row sums bound the group's
// Hessian.
void GramModel::update_group(Indices block, ModelPoint& point) const {
  Vector diagonal = Vector::Zero(block.size()), next(block.size());
  for (Index k = 0; k < next.size(); ++k) {
    for (const Index i : block) diagonal[k] += std::abs(hessian_(i, block[k]));
    next[k] = diagonal[k] * point.coef[block[k]] + point.negative_gradient[block[k]];
  }
  penalty_.apply_proximal_operator(block, diagonal, next);
  for (Index k = 0; k < next.size(); ++k) set_coefficient(block[k], next[k], point);
}

void GramModel::set_coefficient(Index j, double value, ModelPoint& point) const {
  if (value != point.coef[j]) point.negative_gradient -= (value - point.coef[j]) * hessian_.col(j);
  point.coef[j] = value;
}

void GramModel::take_newton_step(ModelPoint& point) const {
  std::vector<Index> active;
  for (Index j = 0; j < point.coef.size(); ++j) {
    if (point.coef[j] != 0) active.push_back(j);
  }
  const Vector next = penalty_.take_newton_step(point.coef, point.negative_gradient, active,
                                                hessian_(active, active));
  for (const Index j : active) set_coefficient(j, next[j], point);
}

}  // namespace huberfit
