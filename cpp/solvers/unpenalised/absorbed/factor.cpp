#include "solvers/unpenalised/absorbed/factor.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace huberfit {

AbsorbedFactor::AbsorbedFactor(LevelCodes codes) : codes_(std::move(codes)) {
  const std::invalid_argument error("codes must number the levels 0, 1, …, with none unused");
  if (!rows() || codes_.minCoeff() < 0 || codes_.maxCoeff() >= rows()) throw error;
  starts_.resize(codes_.maxCoeff() + 2);
  for (const int code : codes_) ++starts_[code + 1];
  if (std::ranges::count(starts_, 0) > 1) throw error;
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  sorted_rows_.resize(rows());
  std::vector<int> next_index = starts_;
  for (int i = 0; i < rows(); ++i) sorted_rows_[next_index[codes_[i]]++] = i;
}

Vector AbsorbedFactor::sum_by_level(VectorIn v) const {
  Vector sums = Vector::Zero(levels());
  for (Index i = 0; i < rows(); ++i) sums[codes_[i]] += v[i];
  return sums;
}

void AbsorbedFactor::add_effects(VectorIn effects, VectorOut out) const {
  for (Index i = 0; i < rows(); ++i) out[i] += effects[codes_[i]];
}

}  // namespace huberfit
