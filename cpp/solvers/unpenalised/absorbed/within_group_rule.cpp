#include "solvers/unpenalised/absorbed/within_group_rule.hpp"

#include <cmath>
#include <stdexcept>

namespace huberfit {

WithinGroupRule::WithinGroupRule(const AbsorbedFactor& factor, Weights weights, double multiple)
    : rows_(factor.rows()), mad_rule_(multiple) {
  constexpr int kMaxPairedRows = 8;
  std::vector<double> deviation_weights;
  const auto get_weight = [&](int row) { return weights.size() ? weights[row] : 1.0; };
  for (Index level = 0; level < factor.levels(); ++level) {
    const std::span<const int> rows = factor.get_rows(level);
    const double size = rows.size();
    for (size_t k = 0; k < rows.size(); ++k) {
      if (size > kMaxPairedRows) {
        deviations_.push_back({rows[k], -1, std::sqrt(size / (size - 1))});
        deviation_weights.push_back(get_weight(rows[k]) * (size - 1) / size);
        continue;
      }
      for (const int other_row : rows.first(k)) {
        deviations_.push_back({rows[k], other_row, std::sqrt(0.5)});
        deviation_weights.push_back((get_weight(rows[k]) + get_weight(other_row)) / size);
      }
    }
  }
  if (deviations_.empty()) throw std::invalid_argument("every level has a single row");
  weights_ = Vector::Map(deviation_weights.data(), std::ssize(deviation_weights));
  if (weights_.minCoeff() == weights_.maxCoeff()) weights_.resize(0);
}

Vector WithinGroupRule::compute_deviations(VectorIn residuals) const {
  if (residuals.size() != rows_)
    throw std::invalid_argument("residuals must have one entry per row");
  Vector values(deviations_.size());
  for (Index k = 0; k < values.size(); ++k) {
    const auto [row, other_row, multiplier] = deviations_[k];
    values[k] = multiplier * (residuals[row] - (other_row < 0 ? 0 : residuals[other_row]));
  }
  return values;
}

}  // namespace huberfit
