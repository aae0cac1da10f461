// The Theil-Sen slope for one column.
#pragma once

#include "base/types.hpp"

namespace huberfit {

// The median of (y_j − y_i)/(x_j − x_i) over all pairs with different x, or 0 if there are none.
// Expected time O(n log n) and memory O(n). Values must be finite.
double compute_median_slope(VectorIn x, VectorIn y);

}  // namespace huberfit
