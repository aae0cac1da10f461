// What the scan knows of one variant, and what it reports for each phenotype.
#pragma once

#include <cstdint>

#include "stats/saddlepoint.hpp"

namespace huberfit {

enum AssociationStatus : std::uint8_t {
  kTested,
  kConstantVariant,
  kCollinearVariant,
  kRefitFailed
};

// One row of results. `t` has the p-value's tail under the t distribution, and se = beta/t.
struct Association {
  std::int32_t variant = 0, phenotype = 0, calls = 0;
  std::uint8_t status = kTested;
  bool refitted = false;
  double frequency = kNaN, beta = kNaN, se = kNaN, se_wald = kNaN, t = kNaN;
  double p = kNaN, neg_log10_p = kNaN, tau = kNaN, clipped = kNaN;
};

// A variant's dosages g in the samples that have a call. g̃ is their residual on the covariates.
struct Variant {
  Index index = 0;
  double call_count = 0, mean = 0;
  double squares = 0;                 // Σ(g − ḡ)²
  double skewness = 0, kurtosis = 0;  // of g
  double adjusted_squares = 0;        // Σg̃²
  Atoms levels = {};                  // the distribution of g; may be filled on demand
};

// The products of g̃ with one null model's unit vectors.
struct Score {
  double value;               // g̃ᵀ·direction
  double variance_value;      // g̃ᵀ·variance_direction
  double residual_fraction;   // of the direction's sum of squares, in the samples that have a call
  double information_factor;  // the variant's exact information over the model's approximation
};

}  // namespace huberfit
