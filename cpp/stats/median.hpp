// Order statistics in linear time. Values must not be NaN.
#pragma once

#include "base/types.hpp"
#include "stats/constants.hpp"

namespace huberfit {

// Owns the scratch space, so repeated calls allocate nothing. One per thread.
class QuantileSelector {
 public:
  double median(VectorIn x, Weights weights = Vector());

  // median|x|. A `guess` within a few percent of it saves most of the work.
  double median_abs(VectorIn x, Weights weights = Vector(), double guess = 0);

  // The value that sorting |x| would put at index `rank`.
  double select_abs(VectorIn x, Index rank, double guess = 0);

  // The same, with each x[i] repeated weights[i] times.
  double select_weighted_abs(VectorIn x, Weights weights, double rank);

 private:
  struct Pair {
    double lower, upper;
  };
  template <bool Absolute>
  Pair select_adjacent(VectorIn x, Index rank, double guess);
  template <bool Absolute>
  double select_by_weight(VectorIn x, Weights weights, double target_weight, double guess);

  Vector values_, scratch_;
  double last_median_ = 0, last_guess_error_ = 0;  // of median_abs; they affect only its speed
};

}  // namespace huberfit
