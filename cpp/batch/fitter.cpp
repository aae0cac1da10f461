#include "batch/fitter.hpp"

#include <cmath>

namespace huberfit {
namespace {

// Whether ψ is no more than the rounding error of the unclipped responses, y + `offset` in size.
bool is_rounding_noise(const ResponseFit& fit, VectorIn y, double offset) {
  const double *const r = fit.residuals.data(), *const values = y.data(), tau = fit.tau;
  double largest = 0;
#pragma omp simd reduction(max : largest)
  for (Index i = 0; i < y.size(); ++i) {
    const double magnitude = std::abs(values[i]),
                 unclipped = std::abs(r[i]) <= tau ? magnitude : 0.0;
    largest = unclipped > largest ? unclipped : largest;
  }
  return !(fit.psi_norm > 16 * kEpsilon * (largest + offset) * std::sqrt(y.size()));
}

}  // namespace

const ResponseFit& ResponseFitter::fit(const PatternModel& model, const Response& response,
                                       const BatchThreshold& threshold) {
  const Index n = response.values.size();
  const auto& factors = response.pattern.factors;
  // The solver does not centre the response of a copied design, so its median is subtracted here.
  const bool is_shifted = model.source().has_intercept() && !response.pattern.is_identity();
  shift_ = is_shifted ? selector_.median(response.values) : 0;
  target_ = response.values.array() - shift_;
  response.pattern.whiten(target_);
  scaled_shift_ = std::abs(shift_) * (factors.empty() ? 1 : Vector::Map(factors.data(), n).mean());

  if (threshold.rule == BatchRule::fixed) {
    solve(model, threshold.values[response.index]);
    return fit_;
  }
  const bool is_tuning_free = threshold.rule == BatchRule::tuning_free;
  if (is_tuning_free) {
    solve(model, CensoredRule(model.rank() + std::log(n)));
  } else {
    solve(model, MadRule());
    cached_scale_ = fit_.tau / kMadMultiple;
  }

  // A rule can shrink τ to 0 on any data once the model can interpolate about half of the rows.
  const bool can_interpolate = n <= 2 * model.rank() + (is_tuning_free ? std::log(n) : 0);
  if (!fit_.is_usable() && can_interpolate && !is_mostly_tied(response.values)) {
    solve(model, kInfinity);
    if (fit_.is_usable()) fit_.status = FitStatus::least_squares;
  }
  return fit_;
}

const ResponseFit& ResponseFitter::refit(const PatternModel& model, double tau) {
  if (tau != fit_.tau) solve(model, tau, solver_coef_);
  return fit_;
}

void ResponseFitter::solve(const PatternModel& model, Threshold threshold, VectorIn start) {
  const RegressionFit& result =
      solver_.solve(model.problem(), target_, get_huber_loss(), threshold, {}, start);
  cached_scale_ = kNaN;
  solver_coef_ = result.coef;
  fit_.coef = model.source().uncentre_coef(result.coef);
  if (shift_ != 0) fit_.coef[0] += shift_;
  fit_.tau = result.tau;
  fit_.residuals = result.residuals;
  fit_.psi.resize(target_.size());
  const ScoreSums sums =
      get_huber_loss().compute_scores(result.residuals, Vector(), result.tau, fit_.psi);
  const bool in_range = sums.squares > 1e-250 && sums.squares < 1e250;
  fit_.psi_norm = in_range ? std::sqrt(sums.squares) : fit_.psi.stableNorm();
  fit_.clipped = 1 - sums.curvature / target_.size();
  fit_.status = is_rounding_noise(fit_, target_, scaled_shift_) ? FitStatus::collapsed
                : result.converged                              ? FitStatus::ok
                                                                : FitStatus::not_converged;
}

bool ResponseFitter::is_mostly_tied(VectorIn values) {
  return 2 * (values.array() == selector_.median(values)).count() > values.size();
}

double ResponseFitter::compute_scale() {
  if (std::isnan(cached_scale_))
    cached_scale_ = selector_.median_abs(fit_.residuals) / kNormalQuartile;
  return cached_scale_;
}

}  // namespace huberfit
