// Summaries of the deviations r − centre·c that are additive over row partitions. The column c is
// the intercept's: empty for all ones, or √w under precision weights.
#pragma once

#include "base/types.hpp"

namespace huberfit {

// With e = (r − centre·c)/τ, and a row unclipped when |e| ≤ 1.
struct ClippedSums {
  double unclipped_weight;  // Σ_unclipped w
  double curvature;         // Σ_unclipped w·c²
  double first_moment;      // Σ_unclipped w·c·e
  double second_moment;     // Σ_unclipped w·e²
  double clipped_weight;    // Σ_clipped w
  double clipped_score;     // Σ_clipped w·c·sign(e)
};

ClippedSums compute_clipped_sums(VectorIn r, Weights w, VectorIn column, double centre, double tau);

// factor·ψ_τ(r − centre·c)
struct ClippedTerm {
  double centre, tau, factor;
};

// The sum of two such terms, row by row.
Vector combine_clipped_terms(VectorIn r, VectorIn column, const ClippedTerm& first,
                             const ClippedTerm& second);

// Magnitude bin j is [2^(j/8 − 6), 2^((j+1)/8 − 6)) times the scale. The last bin has no upper
// bound.
constexpr Index kMagnitudeBins = 512, kBinsPerOctave = 8, kUnitScaleBin = 6 * kBinsPerOctave;

// The total weight in each magnitude bin: first of the positive deviations, then of the negative.
Vector count_by_magnitude(VectorIn r, Weights w, VectorIn column, double centre, double scale);

// Given those `counts`, returns the inlier weight at each bin's lower edge, or an empty vector if
// all are 1. On each side it is non-increasing, and is 0 beyond a significant, deep minimum of the
// density of log|r|. That density is log-concave for normal, t, gamma, log-normal and Pareto
// errors.
Vector compute_gap_weights(VectorIn counts);

}  // namespace huberfit
