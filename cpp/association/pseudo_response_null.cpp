#include "association/pseudo_response_null.hpp"

#include <cmath>
#include <stdexcept>

#include "optimize/line_search.hpp"
#include "stats/distributions.hpp"

namespace huberfit {
namespace {

// A bounded score saturates as the effect grows. Between these values of its statistic (P of
// about 2e-9 and 2e-19), the Wald statistic of the refit replaces it.
constexpr double kWaldFrom = 6, kWaldTo = 9;

}  // namespace

PiecewiseLinear::PiecewiseLinear(VectorIn knots, VectorIn values) : is_identity_(!knots.size()) {
  if (knots.size() > kMaxKnots || knots.size() != values.size()) {
    throw std::invalid_argument("knots and values must have one size, of at most 63");
  }
  starts_.fill(kInfinity);
  if (is_identity_) return;
  starts_[0] = knots[0];
  points_[0] = {values[0], 0};
  for (Index k = 0; k < knots.size(); ++k) {
    const double width = k + 1 < knots.size() ? knots[k + 1] - knots[k] : 0;
    starts_[k + 1] = knots[k];
    points_[k + 1] = {values[k], width > 0 ? (values[k + 1] - values[k]) / width : 0};
  }
}

PseudoResponseNull::PseudoResponseNull(MatrixIn basis, Vector scores, EstimatingFunction function,
                                       const Calibration& calibration)
    : NullModel(basis, std::move(scores), calibration.tau), function_(std::move(function)) {
  clipped_fraction_ = calibration.clipped_fraction;
  slope_ = calibration.information_ratio;
  variance_ratio_ = calibration.variance_ratio;
  if (std::isfinite(tau_)) enable_variance_correction(basis);
}

PseudoResponseNull::Sums PseudoResponseNull::compute_sums(const Vector& dosages,
                                                          double beta) const {
  const auto& [trait, residuals, weights, transform, psi] = function_;
  const Index n = dosages.size();
  double score = 0, information = 0, total = 0, squares = 0, slopes = 0;
  for (Index i = 0; i < n; ++i) {
    const double g = dosages[i];
    const auto moved = transform(trait[i] - beta * g);
    const auto point = psi(residuals[i] + (moved.value - transform(trait[i]).value));
    const double value = weights[i] * point.value / tau_;  // its square cannot overflow
    const double slope = weights[i] * point.slope * moved.slope;
    score += g * value, information += g * g * slope;
    total += value, squares += value * value, slopes += slope;
  }
  return {tau_ * score, information, tau_ * std::sqrt(n * squares - total * total) / slopes};
}

// Solves Σ g·[φ(y) − φ(y − beta·g)] = beta₁·Σg², where beta₁ is the Newton step. Without a mixed
// model that is Σ g·φ(y − beta·g) = 0.
void PseudoResponseNull::refit(const Variant& variant, const ScoreStatistic& statistic,
                               const AdjustedDosages& dosages, RefitWorkspace&,
                               Association& row) const {
  const Vector& g = dosages.values;
  if (!null_values_.size()) {
    null_scale_ = compute_sums(g, 0).scale;
    null_values_ = function_.weights.cwiseProduct(
        function_.residuals.unaryExpr([&](double z) { return function_.psi(z).value; }));
  }
  const double step = statistic.beta, offset = g.dot(null_values_);
  double scale = null_scale_;
  const auto compute_derivatives = [&](double multiple) {
    const Sums sums = compute_sums(g, multiple * step);
    scale = sums.scale;
    return std::pair(variant.adjusted_squares + (sums.score - offset) / step, sums.information);
  };
  const double beta =
      step * minimise_along_line(compute_derivatives, step != 0 ? variant.adjusted_squares : 0,
                                 {.tolerance = 5e-3});
  // A mixed model's residuals already lack part of a large effect, so their scale falls too little.
  const double shrinkage = slope_ < 1 ? std::sqrt(statistic.unexplained) : kInfinity;
  const double error = statistic.null_error * std::min(scale / null_scale_, shrinkage);
  if (!(std::isfinite(beta) && error > 0 && std::isfinite(error))) {
    row.status = kRefitFailed;
    return;
  }
  const double t = std::abs(row.t), wald_excess = std::abs(beta) / error - t;
  if (t > kWaldFrom && wald_excess > 0) {
    row.t = t + wald_excess * std::min((t - kWaldFrom) / (kWaldTo - kWaldFrom), 1.0);
    set_log_p(compute_log_t_pvalue(row.t, statistic.df), row);
  }
  set_effect(beta, error, row);
  row.refitted = true;
}

}  // namespace huberfit
