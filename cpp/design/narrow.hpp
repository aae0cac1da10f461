// Products with a row-major matrix whose rows are so short that each fits in a few registers.
#pragma once

#include <algorithm>
#include <utility>

#include "base/simd.hpp"

namespace huberfit {

inline constexpr Index kMaxNarrowFeatures = 4 * kLanes;

// A row is loaded as full registers, which overlap the following rows. The extra lanes are
// multiplied by zero or discarded, so no row needs a scalar remainder loop.
template <int Packs>
class NarrowRows {
 public:
  NarrowRows(const double* values, Index rows, Index features, const double* centre)
      : values_(values), rows_(rows), features_(features), centre_(load_padded(centre, features)) {}

  // out = constant + X·v
  void multiply(const double* v, double constant, double* out) const {
    const Row factors = load_padded(v, features_);
    for_each_row([&](Index i, const Row& row) {
      simd::Pack sum = row.packs[0] * factors.packs[0];
      for (int k = 1; k < Packs; ++k) sum += row.packs[k] * factors.packs[k];
      out[i] = constant + simd::sum(sum);
    });
  }

  // out = Xᵀ·v. Successive rows use alternate accumulators, which hides the addition latency.
  void multiply_transposed(const double* v, double* out) const {
    Row sums = {}, alternate_sums = {};
    for_each_row([&](Index i, const Row& row) {
      for (int k = 0; k < Packs; ++k) {
        sums.packs[k] = std::exchange(alternate_sums.packs[k], sums.packs[k] + row.packs[k] * v[i]);
      }
    });
    double totals[kWidth];
    for (int k = 0; k < Packs; ++k)
      simd::store(totals + k * kLanes, sums.packs[k] + alternate_sums.packs[k]);
    std::copy_n(totals, features_, out);
  }

 private:
  static constexpr Index kWidth = Packs * kLanes;

  struct Row {
    simd::Pack packs[Packs];
  };

  static Row load(const double* source) {
    Row row;
    for (int k = 0; k < Packs; ++k) row.packs[k] = simd::load(source + k * kLanes);
    return row;
  }

  static Row load_padded(const double* source, Index count) {
    double entries[kWidth] = {};
    std::copy_n(source, count, entries);
    return load(entries);
  }

  template <class Visitor>
  void for_each_row(Visitor visit) const {
    const Row centre = centre_;
    const auto subtract_centre = [&](Row row) {
      for (int k = 0; k < Packs; ++k) row.packs[k] -= centre.packs[k];
      return row;
    };
    // Full-width loads of the last rows would read past the end of the array.
    const Index unpadded_rows = rows_ - (kWidth - 1) / features_;
    Index i = 0;
#pragma GCC unroll 2
    for (; i < unpadded_rows; ++i) visit(i, subtract_centre(load(values_ + i * features_)));
    for (; i < rows_; ++i)
      visit(i, subtract_centre(load_padded(values_ + i * features_, features_)));
  }

  const double* values_;
  Index rows_, features_;
  Row centre_;
};

// Calls visit(NarrowRows) for 1 to kMaxNarrowFeatures features.
template <int Packs = 1, class Visitor>
void dispatch_narrow_rows(const double* values, Index rows, Index features, const double* centre,
                          Visitor visit) {
  if constexpr (Packs * kLanes < kMaxNarrowFeatures) {
    if (features > Packs * kLanes) {
      return dispatch_narrow_rows<Packs + 1>(values, rows, features, centre, visit);
    }
  }
  visit(NarrowRows<Packs>(values, rows, features, centre));
}

}  // namespace huberfit
