#include "stats/h1_variance.hpp"

#include <algorithm>
#include <cmath>

#include "stats/median.hpp"

namespace huberfit {

double compute_h1_scale(double psi_norm, CurvatureMoments curvature, double n, double rank) {
  if (!(n > rank && curvature.mean > 0)) return kNaN;
  const double correction = 1 + rank / n * curvature.relative_variance;
  return correction * psi_norm / (std::sqrt(n - rank) * curvature.mean);
}

// The interpolated rows and a quarter of the others. Beyond df = 512 the fraction shrinks like Hall
// and Sheather's (1988) bandwidth, so that the estimate is consistent.
double compute_min_band_count(double n, double rank) {
  const double df = std::max(n - rank, 0.0);
  return std::floor(std::min(rank + std::min(df / 4, 2 * std::cbrt(df * df)), n / 2));
}

CurvatureMoments compute_band_curvature(double band_fraction, double tau, double band) {
  return {band > tau ? band_fraction * (tau / band) : band_fraction, 1 / band_fraction - 1};
}

CurvatureMoments estimate_huber_curvature(VectorIn residuals, Weights weights, double tau,
                                          double rank) {
  const auto count_within = [&](double band) -> double {
    const auto is_within = residuals.array().abs() <= band;
    return weights.size() ? is_within.select(weights.array(), 0.0).sum() : is_within.count();
  };
  const double n = sum_weights(weights, residuals.size());
  const double count = count_within(tau), min_count = compute_min_band_count(n, rank);
  if (tau == 0 || count + 0.5 >= min_count) return compute_band_curvature(count / n, tau, tau);
  const double band = QuantileSelector().select_weighted_abs(residuals, weights, min_count);
  return compute_band_curvature(count_within(band) / n, tau, band);
}

}  // namespace huberfit
