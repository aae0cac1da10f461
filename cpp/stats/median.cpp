#include "stats/median.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace huberfit {
namespace {

// Relative half-width of the range searched around a guess. It contains about 4% of normal
// residuals.
constexpr double kGuessHalfWidth = 0.05;

// The median of three pseudo-random entries, so that no input order gives quadratic time.
double choose_pivot(const double* values, Index count, std::uint64_t& state) {
  const auto draw_value = [&] {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return values[(state >> 32) * static_cast<std::uint64_t>(count) >> 32];
  };
  const double a = draw_value(), b = draw_value(), c = draw_value();
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

// Quickselect for the values at `rank` and just above. Partitioning into two arrays needs no
// branch that depends on the data, which makes it several times faster than std::nth_element.
std::pair<double, double> quickselect(double* values, double* scratch, Index count, Index rank) {
  double successor = kInfinity;
  for (std::uint64_t state = 1;;) {
    const double pivot = choose_pivot(values, count, state);
    Index less = 0, greater = 0;
    for (Index i = 0; i < count; ++i) {
      const double value = values[i];
      values[less] = scratch[greater] = value;
      less += value < pivot;
      greater += value > pivot;
    }
    const Index not_above_count = count - greater;
    if (rank < less) {
      count = less, successor = pivot;
    } else if (rank >= not_above_count) {
      std::swap(values, scratch);
      count = greater, rank -= not_above_count;
    } else if (rank + 1 < not_above_count) {
      return {pivot, pivot};
    } else {
      return {pivot, greater ? Eigen::Map<Vector>(scratch, greater).minCoeff() : successor};
    }
  }
}

// Copies the values in [low, high] to `out`. Returns the counts of values < low and ≤ high. The
// comparisons fill a bit mask, which vectorises, and only the set bits are then read.
template <class Values>
std::pair<Index, Index> copy_in_range(Index n, Values get_value, double low, double high,
                                      double* out) {
  Index below = 0, in_range_count = 0;
  for (Index first = 0; first < n; first += 64) {
    const std::uint64_t count = std::min<Index>(64, n - first);
    std::uint64_t mask = 0;
    for (std::uint64_t k = 0; k < count; ++k) {
      const double value = get_value(first + k);
      below += value < low;
      mask |= static_cast<std::uint64_t>((value >= low) & (value <= high)) << k;
    }
    for (; mask; mask &= mask - 1)
      out[in_range_count++] = get_value(first + std::countr_zero(mask));
  }
  return {below, below + in_range_count};
}

double compute_midpoint(double a, double b) { return a == b ? a : a / 2 + b / 2; }

}  // namespace

template <bool Absolute>
QuantileSelector::Pair QuantileSelector::select_adjacent(VectorIn x, Index rank, double guess) {
  const Index n = x.size();
  if (values_.size() < n) values_.resize(n), scratch_.resize(n);
  double *const values = values_.data(), *const scratch = scratch_.data();
  const auto get_value = [data = x.data()](Index i) {
    return Absolute ? std::abs(data[i]) : data[i];
  };

  Pair result;
  const auto select_in_range = [&](double low, double high) {
    const auto [below, not_above_count] = copy_in_range(n, get_value, low, high, values);
    if (rank < below || std::min(rank + 1, n - 1) >= not_above_count) return false;
    std::tie(result.lower, result.upper) =
        quickselect(values, scratch, not_above_count - below, rank - below);
    return true;
  };

  if (guess > 0 && n >= 30) {
    // If `guess` is the previous result, its error is likely below the previous guess's.
    const bool is_repeated = std::abs(guess - last_median_) <= 1e-12 * guess;
    const double width =
        guess *
        ((is_repeated ? std::min(last_guess_error_, kGuessHalfWidth) : kGuessHalfWidth) + 12.0 / n);
    if (select_in_range(guess - width, guess + width)) return result;
  }
  // For large n, brackets the result by quantiles of a subsample, at ±3 standard errors.
  constexpr Index kSampleSize = 1024, kMargin = 48;
  if (n >= 8 * kSampleSize) {
    const auto select_sample_quantile = [&](Index sample_rank) {
      if (sample_rank < 0) return -kInfinity;
      if (sample_rank >= kSampleSize) return kInfinity;
      for (Index k = 0; k < kSampleSize; ++k) values[k] = get_value(k * n / kSampleSize);
      return quickselect(values, scratch, kSampleSize, sample_rank).first;
    };
    const Index middle = rank * kSampleSize / n;
    if (select_in_range(select_sample_quantile(middle - kMargin),
                        select_sample_quantile(middle + kMargin)))
      return result;
  }
  for (Index i = 0; i < n; ++i) values[i] = get_value(i);
  std::tie(result.lower, result.upper) = quickselect(values, scratch, n, rank);
  return result;
}

// Quickselect for the value at which the cumulative weight reaches `target_weight`. If it equals
// `target_weight` exactly, returns the midpoint to the next value, like the median of an even
// count.
template <bool Absolute>
double QuantileSelector::select_by_weight(VectorIn x, Weights weights, double target_weight,
                                          double guess) {
  const Index n = x.size();
  if (values_.size() < 2 * n) values_.resize(2 * n), scratch_.resize(2 * n);
  double *values = values_.data(), *scratch = scratch_.data();  // n values, then their n weights
  Index count = 0;
  for (Index i = 0; i < n; ++i) {
    values[count] = Absolute ? std::abs(x[i]) : x[i];
    values[n + count] = weights[i];
    count += weights[i] > 0;
  }
  if (count == 0) return kNaN;

  double successor = kInfinity;
  const double tolerance = 1e-12 * target_weight;
  std::uint64_t state = 1;
  for (int round = guess > 0 ? 0 : 2;; ++round) {
    const double pivot = round < 2 ? guess * (1 + (2 * round - 1) * kGuessHalfWidth)
                                   : choose_pivot(values, count, state);
    double weight_less = 0, weight_not_above = 0, next = kInfinity;
#pragma omp simd reduction(+ : weight_less, weight_not_above) reduction(min : next)
    for (Index i = 0; i < count; ++i) {
      const double value = values[i], weight = values[n + i];
      weight_less += value < pivot ? weight : 0;
      weight_not_above += value > pivot ? 0 : weight;
      next = std::min(next, value > pivot ? value : kInfinity);
    }
    const bool is_below = weight_less >= target_weight - tolerance && weight_less > 0;
    if (!is_below && (weight_not_above >= target_weight - tolerance || next == kInfinity)) {
      if (weight_not_above > target_weight + tolerance) return pivot;
      return std::min(next, successor) == kInfinity
                 ? pivot
                 : compute_midpoint(pivot, std::min(next, successor));
    }
    if (is_below) successor = std::min(successor, weight_not_above > weight_less ? pivot : next);
    if (!is_below) target_weight -= weight_not_above;
    const double side = is_below ? -1 : 1;
    Index retained_count = 0;
    for (Index i = 0; i < count; ++i) {
      scratch[retained_count] = values[i], scratch[n + retained_count] = values[n + i];
      retained_count += side * values[i] > side * pivot;
    }
    std::swap(values, scratch);
    count = retained_count;
  }
}

double QuantileSelector::median(VectorIn x, Weights weights) {
  if (weights.size()) return select_by_weight<false>(x, weights, weights.sum() / 2, 0);
  const auto [lower, upper] = select_adjacent<false>(x, (x.size() - 1) / 2, 0);
  return x.size() % 2 ? lower : compute_midpoint(lower, upper);
}

double QuantileSelector::median_abs(VectorIn x, Weights weights, double guess) {
  if (weights.size()) return select_by_weight<true>(x, weights, weights.sum() / 2, guess);
  const auto [lower, upper] = select_adjacent<true>(x, (x.size() - 1) / 2, guess);
  last_median_ = x.size() % 2 ? lower : compute_midpoint(lower, upper);
  last_guess_error_ = guess > 0 ? std::abs(last_median_ / guess - 1) : kInfinity;
  return last_median_;
}

double QuantileSelector::select_abs(VectorIn x, Index rank, double guess) {
  return select_adjacent<true>(x, rank, guess).lower;
}

double QuantileSelector::select_weighted_abs(VectorIn x, Weights weights, double rank) {
  if (!weights.size()) return select_abs(x, static_cast<Index>(rank));
  return select_by_weight<true>(x, weights, rank + 0.5, 0);
}

}  // namespace huberfit
