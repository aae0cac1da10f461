// A robust scale of responses that stays positive when most of them are tied.
#pragma once

#include "stats/median.hpp"

namespace huberfit {

struct NonzeroMad {
  double value;       // 0 only if every deviation of positive weight is 0
  bool has_zero_mad;  // median|deviations| = 0, so `value` excludes the zeros
};

// median|deviations|, or if that is 0, the median of the non-zero |deviations|.
NonzeroMad compute_nonzero_mad(VectorIn deviations, Weights weights, QuantileSelector& selector);

}  // namespace huberfit
