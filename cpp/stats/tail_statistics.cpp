#include "stats/tail_statistics.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace huberfit {
namespace {

// A gap starts beyond 1 scale, ends beyond 3, and spans a ratio of at least 1.68, which exceeds
// the spacing of integer residuals there.
constexpr Index kMinGapEnd = kUnitScaleBin + 13, kMinGapBins = 6;
// A gap's effect rises linearly from 0 to 1 between these values of its evidence and of its count
// relative to its neighbours'. They were chosen by simulation.
constexpr double kMinGapEvidence = 2.75, kFullGapEvidence = 5.25;
constexpr double kMaxGapDensity = 0.75, kFullGapDensity = 0.25;
constexpr double kMaxAsymmetryChiSquare = 12;

template <class Weight, class Column>
ClippedSums accumulate_clipped_sums(VectorIn r, Weight weight, Column column, double centre,
                                    double tau) {
  const double* const x = r.data();
  const double inverse = 1 / tau;
  const Index n = r.size();
  double unclipped_weight = 0, curvature = 0, first = 0, second = 0, clipped_weight = 0,
         clipped_score = 0;
#pragma omp simd reduction(+ : unclipped_weight, curvature, first, second, clipped_weight, \
                               clipped_score)
  for (Index i = 0; i < n; ++i) {
    const double c = column(i), w = weight(i), e = (x[i] - centre * c) * inverse;
    const double capped = e < 1 ? e : 1, psi = capped > -1 ? capped : -1;
    const double in = psi == e ? w : 0, out = w - in;
    unclipped_weight += in;
    curvature += in * c * c;
    first += in * c * psi;
    second += in * psi * psi;
    clipped_weight += out;
    clipped_score += out * c * psi;
  }
  return {unclipped_weight, curvature, first, second, clipped_weight, clipped_score};
}

// The Poisson log-likelihood ratio of three counts against the best geometric sequence a·(1, q,
// q²).
double compute_gap_log_likelihood_ratio(double below, double gap, double above) {
  const double total = below + gap + above, m = (gap + 2 * above) / total;
  const double q = (m - 1 + std::sqrt((1 - m) * (1 - m) + 4 * m * (2 - m))) / (2 * (2 - m));
  const double a = total / (1 + q + q * q);
  return below * std::log(below / a) + (gap > 0 ? gap * std::log(gap / (a * q)) : 0) +
         above * std::log(above / (a * q * q));
}

// The counts in a window of bins, in the windows of equal width on either side, and between
// kMinGapEnd and the window.
struct GapCounts {
  double below, gap, above, preceding_tail;
};

// `tail_counts[j]` is the total from bin j up; its last entry is 0.
GapCounts count_around_gap(VectorIn tail_counts, Index stop, Index width) {
  const auto count_from = [&](Index j) {
    return tail_counts[std::clamp<Index>(j, 0, tail_counts.size() - 1)];
  };
  const Index start = stop - width;
  return {std::max(count_from(start - width) - count_from(start), 1.0),
          count_from(start) - count_from(stop), count_from(stop) - count_from(stop + width),
          count_from(std::min(kMinGapEnd, start)) - count_from(start)};
}

// The inlier weight of the deviations beyond a window.
double compute_weight_beyond_gap(const GapCounts& counts, Index width) {
  const auto [below, gap, above, preceding_tail] = counts;
  if (gap >= kMaxGapDensity * std::min(below, above)) return 1;
  // The prior odds favour a wide, empty gap. They are lower after a long tail, which has more
  // positions for a gap to arise by chance.
  const double log_prior_odds =
      std::numbers::ln2 * width / kBinsPerOctave / (1 + gap) - std::log1p(preceding_tail);
  const double evidence = compute_gap_log_likelihood_ratio(below, gap, above) + log_prior_odds;
  const double significance = (evidence - kMinGapEvidence) / (kFullGapEvidence - kMinGapEvidence);
  const double depth =
      (kMaxGapDensity - gap / std::min(below, above)) / (kMaxGapDensity - kFullGapDensity);
  return 1 - std::clamp(significance, 0.0, 1.0) * std::min(depth, 1.0);
}

// Whether the two signs could share one distribution that is nearly flat across the gap. Excluding
// only one side of symmetric contamination would bias the mean.
bool are_gaps_symmetric(const GapCounts& first, const GapCounts& second) {
  const auto compute_chi_square = [](double a, double b) {
    return (a - b) * (a - b) / std::max(a + b, 1.0);
  };
  return first.gap <= 2 * first.above && second.gap <= 2 * second.above &&
         compute_chi_square(first.gap, second.gap) + compute_chi_square(first.above, second.above) <
             kMaxAsymmetryChiSquare;
}

}  // namespace

ClippedSums compute_clipped_sums(VectorIn r, Weights w, VectorIn column, double centre,
                                 double tau) {
  const auto ones = [](Index) { return 1.0; };
  const auto make_accessor = [](VectorIn v) { return [x = v.data()](Index i) { return x[i]; }; };
  if (column.size() && w.size())
    return accumulate_clipped_sums(r, make_accessor(w), make_accessor(column), centre, tau);
  if (column.size()) return accumulate_clipped_sums(r, ones, make_accessor(column), centre, tau);
  if (w.size()) return accumulate_clipped_sums(r, make_accessor(w), ones, centre, tau);
  return accumulate_clipped_sums(r, ones, ones, centre, tau);
}

Vector count_by_magnitude(VectorIn r, Weights w, VectorIn column, double centre, double scale) {
  Vector counts = Vector::Zero(2 * kMagnitudeBins);
  for (Index i = 0; i < r.size(); ++i) {
    const double ratio = (r[i] - centre * (column.size() ? column[i] : 1)) / scale;
    // The bits of ratio⁸, read as a fixed-point number, interpolate 8·log₂|ratio| linearly. Each
    // weight is split between the two nearest bins, so that the counts are continuous in r.
    const double square = ratio * ratio, fourth_power = square * square;
    const auto bits = std::bit_cast<std::int64_t>(fourth_power * fourth_power);
    const double position = std::min(bits * 0x1p-52 - 1023.5 + kUnitScaleBin, kMagnitudeBins - 2.0);
    if (position < 0) continue;
    const auto bin = static_cast<Index>(position);
    const double weight = w.size() ? w[i] : 1, upper_weight = weight * (position - bin);
    double* const pair = &counts[bin + (ratio < 0) * kMagnitudeBins];
    pair[0] += weight - upper_weight;
    pair[1] += upper_weight;
  }
  return counts;
}

Vector combine_clipped_terms(VectorIn r, VectorIn column, const ClippedTerm& first,
                             const ClippedTerm& second) {
  const auto term = [&](const ClippedTerm& clip, auto c) {
    return clip.factor * (r.array() - clip.centre * c).min(clip.tau).max(-clip.tau);
  };
  if (column.size()) return term(first, column.array()) + term(second, column.array());
  return term(first, 1.0) + term(second, 1.0);
}

Vector compute_gap_weights(VectorIn counts) {
  const auto by_sign = counts.reshaped(kMagnitudeBins, 2);
  Index end = kMagnitudeBins;
  while (end > 0 && by_sign(end - 1, 0) + by_sign(end - 1, 1) == 0) --end;
  Eigen::MatrixX2d tail_counts = Eigen::MatrixX2d::Zero(end + 1, 2);
  for (Index j = end - 1; j >= 0; --j) tail_counts.row(j) = tail_counts.row(j + 1) + by_sign.row(j);

  Eigen::MatrixX2d weights;
  Eigen::RowVector2d min_weights(1, 1);
  for (Index stop = kMinGapEnd; stop < end; ++stop) {
    const Eigen::RowVector2d previous_weights = min_weights;
    for (Index width = kMinGapBins; width <= stop - kUnitScaleBin; ++width) {
      const GapCounts positive = count_around_gap(tail_counts.col(0), stop, width),
                      negative = count_around_gap(tail_counts.col(1), stop, width);
      // A wider window has at least as many rows, so it cannot be a gap either.
      if (positive.gap >= kMaxGapDensity * tail_counts(stop, 0) &&
          negative.gap >= kMaxGapDensity * tail_counts(stop, 1))
        break;
      Eigen::RowVector2d window_weights(compute_weight_beyond_gap(positive, width),
                                        compute_weight_beyond_gap(negative, width));
      if (window_weights.sum() < 2 && are_gaps_symmetric(positive, negative))
        window_weights.setConstant(window_weights.minCoeff());
      min_weights = min_weights.cwiseMin(window_weights);
    }
    if (min_weights == previous_weights) continue;
    if (!weights.size()) weights.setOnes(kMagnitudeBins, 2);
    weights.bottomRows(kMagnitudeBins - stop).rowwise() = min_weights;
  }
  return weights.reshaped();
}

}  // namespace huberfit
