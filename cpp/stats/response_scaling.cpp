#include "stats/response_scaling.hpp"

namespace huberfit {

NonzeroMad compute_nonzero_mad(VectorIn deviations, Weights weights, QuantileSelector& selector) {
  if (const double mad = selector.median_abs(deviations, weights); mad != 0) return {mad, false};
  Vector nonzero_weights = (deviations.array() != 0).cast<double>();
  if (weights.size()) nonzero_weights.array() *= weights.array();
  return {nonzero_weights.sum() > 0 ? selector.median_abs(deviations, nonzero_weights) : 0, true};
}

}  // namespace huberfit
