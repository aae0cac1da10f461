// The permutation null of a phenotype's associations in its window.
#pragma once

#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace huberfit {

// Variants first, …, last − 1.
struct VariantRange {
  Index first, last;
};

struct PermutationProblem {
  Eigen::Ref<const RowMatrix> dosages;  // variants × samples, in map order, nothing missing
  Vector norms;                         // ‖M·g‖ of each variant, with M = I − basis·basisᵀ
  Eigen::Ref<const RowMatrix> basis;    // samples × rank, orthonormal, spanning the intercept
  Eigen::Ref<const RowMatrix> scores;   // phenotypes × samples: ψ of each null fit, unit norm
  std::vector<VariantRange> windows;    // one per phenotype
  Eigen::Ref<const RowMatrix> priors;   // phenotypes × variants, from 0 to 1; empty skips the sums
};

// Both are phenotypes × permutations. r² is the squared correlation of M·P_b·ψ_k with M·g (Freedman
// and Lane's scheme), and g runs over window k.
struct PermutedStatistics {
  RowMatrix maxima;  // max r², to single precision
  RowMatrix sums;    // Σ prior·exp(df·r²/2) with df = samples − rank − 1, to 0.2%
};

// The permutations P_b depend only on the seed and the number of samples, so a window may be
// scanned in blocks.
PermutedStatistics compute_permuted_statistics(const PermutationProblem& problem,
                                               Index permutations, std::uint64_t seed);

}  // namespace huberfit
