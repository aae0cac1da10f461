#include "solvers/subsets/criterion.hpp"

#include <algorithm>
#include <cmath>

namespace huberfit {
namespace {

constexpr double kTieBreak = 1e-10;  // less than the weight fraction of one row
constexpr double kExactFitTau = 1e-18;

// The weighted quantile of |r| with `untrimmed_weight` below it. Appending one value, 0 or max |r|,
// turns the quantile into a median.
double compute_trimming_cutoff(VectorIn r, Weights counts, double untrimmed_weight, double guess,
                               QuantileSelector& selector) {
  if (!counts.size())
    return selector.select_abs(r, std::ceil(untrimmed_weight * (1 - 1e-12)) - 1, guess);
  const double excess = 2 * untrimmed_weight * (1 - 1e-12) - counts.sum();
  Vector values(r.size() + 1), weights(r.size() + 1);
  values << r, excess > 0 ? r.cwiseAbs().maxCoeff() : 0;
  weights << counts, std::abs(excess);
  return selector.median_abs(values, weights, guess);
}

void compute_irls_weights(const Loss& loss, VectorIn r, Weights counts, double tau,
                          VectorOut weights) {
  loss.weight(r, tau, weights);
  if (counts.size()) weights.array() *= counts.array();
}

}  // namespace

Evaluation TrimmedSquares::evaluate(VectorIn r, Weights counts, double guess,
                                    QuantileSelector& selector, VectorOut weights) const {
  const Index n = r.size();
  const double untrimmed_weight = fraction_ * sum_weights(counts, n);
  const double cutoff = compute_trimming_cutoff(r, counts, untrimmed_weight, guess, selector);
  if (counts.size()) {
    weights = counts;
  } else {
    weights.setOnes();
  }
  const double* const x = r.data();
  double* const w = weights.data();
  double squares = 0, weight_below = 0, tied_weight = 0;
#pragma omp simd reduction(+ : squares, weight_below, tied_weight)
  for (Index i = 0; i < n; ++i) {
    const double magnitude = std::abs(x[i]), count = w[i],
                 included_weight = magnitude < cutoff ? count : 0;
    squares += included_weight * magnitude * magnitude;
    weight_below += included_weight;
    tied_weight += magnitude == cutoff ? count : 0;
  }
  const double tie_fraction = tied_weight > 0 ? (untrimmed_weight - weight_below) / tied_weight : 0;
#pragma omp simd
  for (Index i = 0; i < n; ++i)
    w[i] *= std::abs(x[i]) < cutoff ? 1 : std::abs(x[i]) == cutoff ? tie_fraction : 0;
  const double mean =
      (squares + (untrimmed_weight - weight_below) * cutoff * cutoff) / untrimmed_weight;
  return {mean, mean, cutoff};
}

// Newton's method in log τ, kept within a bracket: the mean loss falls as τ grows.
Evaluation BisquareScale::evaluate(VectorIn r, Weights counts, double guess,
                                   QuantileSelector& selector, VectorOut weights) const {
  const double target = loss_fraction_ * sum_weights(counts, r.size());
  double tau = std::max(guess > 0 ? guess : 2.3 * selector.median_abs(r, counts), kExactFitTau);
  double low = 0, high = kInfinity, max_ratio = 2;
  for (int iteration = 0; iteration < 200; ++iteration) {
    const double max_loss = tau * tau / 6,
                 excess = loss_->sum_values(r, counts, tau) / max_loss - target;
    (excess > 0 ? low : high) = tau;
    if (excess == 0 || high <= kExactFitTau || high - low <= 1e-14 * low) break;
    loss_->compute_scores(r, counts, tau, weights);
    const double step = excess * max_loss / weights.dot(r);
    if (std::abs(step) >= std::log(max_ratio)) {
      tau = step > 0 ? tau * max_ratio : tau / max_ratio;
      max_ratio = std::min(max_ratio * max_ratio, 1e16);
    } else {
      tau *= std::exp(step);
    }
    if (std::abs(step) < 1e-7) break;  // convergence is quadratic: the error is step²
    tau = std::max(tau > low && tau < high ? tau : std::sqrt(low * high), kExactFitTau);
  }
  compute_irls_weights(*loss_, r, counts, tau, weights);
  return {tau, tau, tau};
}

Evaluation MeanLoss::evaluate(VectorIn r, Weights counts, double, QuantileSelector&,
                              VectorOut weights) const {
  compute_irls_weights(*loss_, r, counts, tau_, weights);
  const double mean =
      loss_->sum_values(r, counts, tau_) / (sum_weights(counts, r.size()) * tau_ * tau_);
  return {mean, mean, tau_};
}

Evaluation Consensus::evaluate(VectorIn r, Weights counts, double guess, QuantileSelector& selector,
                               VectorOut weights) const {
  Evaluation result = MeanLoss::evaluate(r, counts, guess, selector, weights);
  result.inlier_fraction = weights.sum() / sum_weights(counts, r.size());
  if (by_count_) result.score = 1 - result.inlier_fraction + kTieBreak * result.objective;
  return result;
}

bool Consensus::should_stop(const Evaluation& best, Index trials) const {
  const double failure_probability =
      std::pow(1 - std::pow(best.inlier_fraction, subset_size_), trials);
  return best.inlier_fraction >= stop_fraction_ || failure_probability < 1 - confidence_;
}

}  // namespace huberfit
