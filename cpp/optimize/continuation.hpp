// Continuation in τ. Far from the optimum a small τ clips almost every row, so solvers warm-start
// from approximate solutions at a decreasing sequence of larger values.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

namespace huberfit {

// Returns start, start/ratio, start/ratio², … while above `stop`. Requires ratio > 1 and stop ≥ 0.
inline std::vector<double> make_continuation_schedule(double start, double stop, double ratio) {
  std::vector<double> schedule;
  start = std::min(start, std::numeric_limits<double>::max());
  for (double value = start; value > stop; value /= ratio) schedule.push_back(value);
  return schedule;
}

}  // namespace huberfit
