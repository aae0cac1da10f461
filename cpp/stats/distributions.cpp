#include "stats/distributions.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace huberfit {
namespace {

constexpr double kLogSqrtPi = 0.5723649429247001;

// log B(a, ½), by Stirling's series once a is large; std::lgamma writes to a global.
double compute_log_beta_half(double a) {
  double shift = 1;
  for (; a < 20; ++a) shift *= (a + 0.5) / a;
  const double x = 1 / (a * a);
  const double series = (1 / 8. - x * (1 / 192. - x * (1 / 640. - x * 17 / 14336.))) / a;
  return kLogSqrtPi + std::log(shift / std::sqrt(a)) + series;
}

// I_x(a, b)·a·B(a, b)/(xᵃ(1 − x)ᵇ), by the continued fraction of DLMF 8.17.22.
double evaluate_beta_fraction(double a, double b, double x) {
  double upper = 1, lower = 0, value = 1;
  for (int step = 1; step < 10000; ++step) {
    const double m = step / 2;
    const double term =
        x * (step % 2 ? -(a + m) * (a + b + m) : m * (b - m)) / ((a + step - 1) * (a + step));
    lower = 1 / (1 + term * lower);
    upper = 1 + term / upper;
    value *= upper * lower;
    if (!(std::abs(upper * lower - 1) > 1e-15)) break;
  }
  return 1 / value;
}

// log(1 + t²/df), for any finite t.
double compute_log_t_kernel(double t, double df) {
  return t < 1e100 ? std::log1p(t * t / df) : 2 * std::log(t) - std::log(df);
}

}  // namespace

double compute_log_normal_tail(double z) {
  if (!(z > 35)) return std::log(std::erfc(z / std::numbers::sqrt2) / 2);
  const double x = 1 / (z * z);
  const double mills_ratio = (1 - x * (1 - 3 * x * (1 - 5 * x * (1 - 7 * x)))) / z;
  return std::log(mills_ratio / std::numbers::sqrt2) - kLogSqrtPi - z * z / 2;
}

double compute_log_t_pvalue(double t, double df) {
  t = std::abs(t);
  if (t == 0 || !std::isfinite(t)) return 0 - t;
  if (std::isinf(df)) return std::numbers::ln2 + compute_log_normal_tail(t);
  const double kernel = compute_log_t_kernel(t, df);
  if (df >= 200 && kernel < 0.1) {
    // Hill's (1970) normalising transformation; here the fraction would take √df steps.
    const double a = df - 0.5, b = 48 * a * a, y = a * kernel;
    const double tail = (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b);
    return std::numbers::ln2 + compute_log_normal_tail(std::sqrt(y) * (1 + (y + 3 - tail) / b));
  }
  // P = I_x(df/2, ½) at x = df/(df + t²).
  const double a = df / 2, x = std::exp(-kernel), one_minus_x = -std::expm1(-kernel);
  const double log_prefactor = std::log(one_minus_x) / 2 - a * kernel - compute_log_beta_half(a);
  if (x < (a + 1) / (a + 2.5))
    return log_prefactor + std::log(evaluate_beta_fraction(a, 0.5, x) / a);
  return std::log1p(-2 * std::exp(log_prefactor) * evaluate_beta_fraction(0.5, a, one_minus_x));
}

double invert_log_t_pvalue(double log_p, double df) {
  if (log_p >= 0) return 0;
  // Newton's method in log t, where the tail is concave, from a start above the root.
  double t = std::sqrt(df * std::expm1(std::min(-2 * log_p / std::max(df - 0.5, df / 2), 600.0)));
  const double log_normaliser = std::log(2 / std::sqrt(df)) - compute_log_beta_half(df / 2);
  for (int step = 0; step < 100; ++step) {
    const double current_log_p = compute_log_t_pvalue(t, df);
    const double hazard =
        std::exp(log_normaliser - (df + 1) / 2 * compute_log_t_kernel(t, df) - current_log_p);
    const double change = (current_log_p - log_p) / (t * hazard);
    t *= std::exp(change);
    if (!(std::abs(change) > 1e-7)) break;
  }
  return t;
}

}  // namespace huberfit
