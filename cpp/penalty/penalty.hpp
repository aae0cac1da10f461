// alpha·Σ v_j·(lasso·|β_j| + ridge·β_j²/2), and the concave shapes that reweight its first term.
// For a group of k columns, √k·‖β‖₂ replaces Σ|β_j|.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/types.hpp"

namespace huberfit {

enum class PenaltyShape { l1, adaptive, scad, mcp };

inline PenaltyShape parse_penalty_shape(const std::string& name) {
  if (name == "l1") return PenaltyShape::l1;
  if (name == "adaptive") return PenaltyShape::adaptive;
  if (name == "scad") return PenaltyShape::scad;
  if (name == "mcp") return PenaltyShape::mcp;
  throw std::invalid_argument("penalty must be 'l1', 'adaptive', 'scad' or 'mcp', not '" + name +
                              "'");
}

struct Penalty {
  double lasso = 1, ridge = 0;
  Vector factors;           // v, one per design column, or empty for ones; ∞ excludes a column
  bool standardise = true;  // penalise β_j times its column's standard deviation
  PenaltyShape shape = PenaltyShape::l1;
  // If set, the coefficients from this column on are at least 0. Earlier ones must be unpenalised.
  std::optional<Index> first_nonnegative;
  // Each design column's group, from 0, or empty. A group's columns have equal factors.
  std::vector<Index> groups;
};

// The ℓ1 weight of a coefficient whose absolute value was `magnitude` in the previous stage.
// `l1_weight` is the lasso's λ.
inline double compute_concave_l1_weight(PenaltyShape shape, double l1_weight, double magnitude) {
  constexpr double kScad = 3.7, kMcp = 3;
  if (l1_weight == 0) return 0;
  switch (shape) {
    case PenaltyShape::adaptive:
      return magnitude > 0 ? l1_weight * (l1_weight / magnitude) : kInfinity;
    case PenaltyShape::scad:
      return std::clamp((kScad * l1_weight - magnitude) / (kScad - 1), 0.0, l1_weight);
    case PenaltyShape::mcp:
      return std::max(l1_weight - magnitude / kMcp, 0.0);
    default:
      return l1_weight;
  }
}

inline double soft_threshold(double x, double threshold, bool is_nonnegative) {
  return x > threshold ? x - threshold : x < -threshold && !is_nonnegative ? x + threshold : 0;
}

}  // namespace huberfit
