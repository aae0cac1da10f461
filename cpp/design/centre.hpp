// Estimates each column's location without a pass over X.
#pragma once

#include <array>
#include <cmath>

#include "base/types.hpp"

namespace huberfit {

// The median of a few evenly spaced rows of positive weight. It is an entry of the column, and is
// robust to outliers.
class CentreSample {
 public:
  CentreSample(Index rows, Weights weights) {
    const Index sample_size = std::min(rows, kSize);
    for (Index k = 0, i = 0; k < sample_size; ++k, ++i) {
      i = std::max(i, (2 * k + 1) * rows / (2 * sample_size));
      const Index first_candidate = i;
      while (i < rows && weights.size() && weights[i] == 0) ++i;
      if (i == rows && count_ == 0) {
        for (i = first_candidate; i > 0 && weights[i] == 0;) --i;
      }
      if (i >= rows) break;
      rows_[count_++] = i;
    }
  }

  // `entry(i)` reads row i. The result is finite, so that require_finite() can locate a NaN.
  template <class Entry>
  double operator()(Entry get_entry) const {
    std::array<double, kSize> values;
    values.fill(kNaN);
    for (Index k = 0; k < count_; ++k) values[k] = get_entry(rows_[k]);
    for (double candidate : values) {
      Index less_count = 0, less_equal_count = 0;
      for (double value : values)
        less_count += value < candidate, less_equal_count += value <= candidate;
      if (less_count <= count_ / 2 && count_ / 2 < less_equal_count && std::isfinite(candidate))
        return candidate;
    }
    return 0;
  }

 private:
  static constexpr Index kSize = 7;

  std::array<Index, kSize> rows_{};
  Index count_ = 0;
};

}  // namespace huberfit
