// The weighted mean and scale of each column of a design.
#pragma once

#include "design/design.hpp"

namespace huberfit {

// Standardised column j is (design column j − means[j]) / scales[j].
struct Standardisation {
  Vector means;   // 0 for the intercept, and for every column of a design without one
  Vector scales;  // root mean squares about `means`; 0 if that is only rounding error
};

// `weights` divided by their sum; 1/`rows` each if `weights` is empty.
Vector normalise_weights(Weights weights, Index rows);

// `normalised_weights` sum to 1. Throws std::invalid_argument if X is not finite or X² overflows.
Standardisation compute_standardisation(const Design& design, VectorIn normalised_weights);

}  // namespace huberfit
