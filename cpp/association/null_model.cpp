#include "association/null_model.hpp"

#include <cmath>
#include <numbers>

#include "linalg/projection.hpp"
#include "stats/distributions.hpp"

namespace huberfit {
namespace {

// The z statistic at which a dependence of the variance on the dosage starts to count.
constexpr double kMinHeterogeneity = 1.5;

// 1 − r², which rounding must not make zero.
double compute_unexplained_fraction(double squared_correlation) {
  return std::max(1 - squared_correlation, kEpsilon);
}

double convert_correlation_to_t(double correlation, double df) {
  return correlation * std::sqrt(df / compute_unexplained_fraction(correlation * correlation));
}

Vector remove_covariates(MatrixIn basis, Vector values) {
  project_out(basis, values);
  return values;
}

}  // namespace

double compute_scaled_norm(VectorIn x) {
  const double largest = x.cwiseAbs().maxCoeff();
  return largest > 0 ? largest * (x / largest).norm() : 0;
}

NullModel::NullModel(MatrixIn basis, Vector scores, double tau)
    : tau_(tau),
      direction_(remove_covariates(basis, std::move(scores))),
      norm_(compute_scaled_norm(direction_)),
      rank_(basis.cols()),
      distribution_(direction_) {
  direction_ /= norm_;
}

// With u = √n·direction, the part of u² that neither u nor the covariates explain.
void NullModel::enable_variance_correction(MatrixIn basis) {
  const double n = direction_.size();
  variance_direction_ = remove_covariates(basis, n * direction_.cwiseAbs2());
  variance_direction_ -= variance_direction_.dot(direction_) * direction_;
  variance_norm_ = variance_direction_.norm();
  variance_direction_ /= std::max(variance_norm_, kEpsilon);
}

ScoreStatistic NullModel::compute_statistic(const Variant& variant, const Score& score) const {
  const double n = variant.call_count, df = std::max(n - rank_ - 1, 1.0);
  const double length = std::sqrt(variant.adjusted_squares);
  const double correlation = score.value / length / std::sqrt(score.residual_fraction);
  const double squared = correlation * correlation;
  const double ratio = variance_ratio_ * score.information_factor;
  const double unexplained = compute_unexplained_fraction(squared / ratio);
  double chi_square = df * squared / ratio / unexplained, inflation = 1;

  // Let x be the standardised dosage, and regress the squared residuals of u on x. If the errors'
  // standard deviation is linear in x, that slope gives mean(x²e²)/mean(e²) to second order.
  const double skewness = variant.skewness;
  const double slope =
      (variance_norm_ * score.variance_value / length / std::sqrt(n) - squared * skewness) /
      compute_unexplained_fraction(squared);
  if (const double z = slope * n / variance_norm_;
      variance_norm_ > 0 && std::abs(z) > kMinHeterogeneity) {
    const double weight = 1 - std::pow(kMinHeterogeneity / z, 4);
    const double convexity = variant.kurtosis - 1 - skewness * skewness;
    // ψ is estimated from ranks, whose Hájek projection lowers the variance by 5/6·slope².
    const double excess = slope * (skewness + slope * (convexity / (4 + slope * slope) - 5.0 / 6));
    if (excess > 0) {
      // The estimate has about n/kurtosis degrees of freedom, which thicken the tail as in t.
      inflation = 1 + weight * excess;
      const double estimate_df = n / variant.kurtosis / (weight * std::min(2 * excess, 1.0));
      chi_square = estimate_df * std::log1p(chi_square / inflation / estimate_df);
    }
  }
  const double unit = norm_ / (slope_ * score.information_factor * length);
  return {.df = df,
          .correlation = correlation,
          .t = std::copysign(std::sqrt(chi_square), correlation),
          .beta = unit * score.value / length,
          .null_error =
              unit * error_factor_ * std::sqrt(ratio * inflation * score.residual_fraction / df),
          .unexplained = unexplained};
}

bool NullModel::needs_saddlepoint(const ScoreStatistic& statistic) const {
  return std::abs(statistic.t) >= kSaddlepointFrom && std::isfinite(tau_);
}

void NullModel::set_p_value(const Variant& variant, const ScoreStatistic& statistic,
                            Association& row) const {
  const double df = statistic.df, n = variant.call_count;
  row.t = statistic.t;
  if (needs_saddlepoint(statistic)) {
    // No permutation is rarer than 1/n!, a bound that matters only in very small samples.
    const double log_factorial = (n + 0.5) * std::log(n) - n + 0.92;
    const double log_p =
        std::max(distribution_.compute_two_sided_log_p(statistic.correlation, df, variant.levels,
                                                       variant.adjusted_squares / variant.squares),
                 -log_factorial);
    // Variance factors scale t and not the score, whose distribution has a bounded support.
    row.t *= invert_log_t_pvalue(log_p, df) /
             std::abs(convert_correlation_to_t(statistic.correlation, df));
  }
  set_log_p(compute_log_t_pvalue(row.t, df), row);
}

void NullModel::set_studentised_p_value(const ScoreStatistic& statistic, const Score& score,
                                        double variance, Association& row) const {
  variance *= variance_ratio_ * score.information_factor;
  row.t = variance > 0 ? score.value / std::sqrt(variance) : 0;
  set_log_p(compute_log_t_pvalue(row.t, statistic.df), row);
}

void NullModel::set_one_step_effect(const ScoreStatistic& statistic, Association& row) const {
  set_effect(statistic.beta, statistic.null_error * std::sqrt(statistic.unexplained), row);
  row.tau = tau_;
  row.clipped = clipped_fraction_;
  row.refitted = std::isinf(tau_);
}

void NullModel::set_log_p(double log_p, Association& row) {
  row.p = std::min(std::exp(log_p), 1.0);
  row.neg_log10_p = std::abs(log_p) * std::numbers::log10e;
}

void NullModel::set_effect(double beta, double se_wald, Association& row) {
  row.beta = beta;
  row.se_wald = se_wald;
  row.t = std::copysign(row.t, beta);
  row.se = beta != 0 && row.t != 0 ? beta / row.t : se_wald;
}

}  // namespace huberfit
