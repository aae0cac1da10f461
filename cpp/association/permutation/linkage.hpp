// Delta encoding of genotypes against neighbouring variants.
//
// A variant in linkage disequilibrium differs from some recent one in only a few samples, so its
// product with a vector is that one's product plus a few terms, not a sum over all samples.
#pragma once

#include <cstdint>
#include <vector>

#include "association/permutation/permutation.hpp"

namespace huberfit {

// The maximum distance, in variants, from a variant back to its parent.
inline constexpr Index kLookback = 64;

// Up to sign and a constant, each variant of a range is its parent plus its terms.
struct LinkedVariants {
  struct Term {
    std::int32_t sample;
    float value;
  };
  static constexpr Index kNoParent = -1;

  Index first = 0;
  std::vector<Index> parents;
  std::vector<Index> starts{0};
  std::vector<Term> terms;

  Index parent(Index variant) const { return parents[variant - first]; }
  std::span<const Term> get_terms(Index variant) const {
    return {terms.data() + starts[variant - first], terms.data() + starts[variant - first + 1]};
  }
};

// Links the variants of `range`, taking parents from that range alone.
LinkedVariants link_variants(const Eigen::Ref<const RowMatrix>& dosages, VariantRange range);

}  // namespace huberfit
