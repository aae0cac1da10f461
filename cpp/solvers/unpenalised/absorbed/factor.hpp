// Categorical columns whose effects are estimated without forming indicator columns.
#pragma once

#include <vector>

#include "base/types.hpp"

namespace huberfit {

using LevelCodes = Eigen::VectorXi;

class AbsorbedFactor {
 public:
  // `codes` has each row's level. Throws unless they are 0, 1, …, with no level unused.
  explicit AbsorbedFactor(LevelCodes codes);

  Index rows() const { return codes_.size(); }
  Index levels() const { return std::ssize(starts_) - 1; }
  const LevelCodes& codes() const { return codes_; }
  std::span<const int> get_rows(Index level) const {
    return {sorted_rows_.begin() + starts_[level], sorted_rows_.begin() + starts_[level + 1]};
  }

  // With D the matrix of indicators: Dᵀ·v, and out += D·effects.
  Vector sum_by_level(VectorIn v) const;
  void add_effects(VectorIn effects, VectorOut out) const;

 private:
  LevelCodes codes_;
  std::vector<int> sorted_rows_, starts_;
};

// Not empty. The first is eliminated exactly, so it should have the most levels.
using AbsorbedFactors = std::vector<AbsorbedFactor>;

}  // namespace huberfit
