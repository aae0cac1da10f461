// The sums from which a variant's missing rate and imputation quality follow.
#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace huberfit {

// Returns a column for each variant: its number of NaNs, and the sum and the sum of squares of its
// other dosages, over the samples whose `mask` is 1. `dosages` is row-major, variants × samples.
template <class Number>
Matrix sum_dosages(const Number* dosages, Index variant_count, Index sample_count,
                   const std::uint8_t* mask) {
  Matrix sums(3, variant_count);
  for (Index variant = 0; variant < variant_count; ++variant, dosages += sample_count) {
    double observed_count = 0, selected_count = 0, sum = 0, square_sum = 0;
#pragma omp simd reduction(+ : observed_count, selected_count, sum, square_sum)
    for (Index i = 0; i < sample_count; ++i) {
      const Number dosage = dosages[i], weight = static_cast<Number>(mask[i]);
      const bool is_observed = dosage == dosage;
      const double value = (is_observed ? dosage : 0) * weight;
      selected_count += weight;
      observed_count += is_observed ? weight : 0;
      sum += value;
      square_sum += value * value;
    }
    sums.col(variant) << selected_count - observed_count, sum, square_sum;
  }
  return sums;
}

}  // namespace huberfit
