// Products of a small matrix with eight vectors at once, which share each read of it.
#pragma once

#include <algorithm>
#include <vector>

#include "base/types.hpp"

namespace huberfit {

inline constexpr int kFoldBatchSize = 8;
inline constexpr Index kBatchBlockRows = 48;  // rows of X per block

template <class Scalar>
using BatchArray = Eigen::Array<Scalar, kFoldBatchSize, Eigen::Dynamic>;  // a vector in each row

// The columns that are not all zero.
template <class Scalar>
std::vector<Index> find_nonzero_columns(const BatchArray<Scalar>& batch) {
  std::vector<Index> nonzero_columns;
  for (Index j = 0; j < batch.cols(); ++j) {
    if ((batch.col(j) != 0).any()) nonzero_columns.push_back(j);
  }
  return nonzero_columns;
}

// out.col(a) = Σ_b x[a·a_step + b·b_step]·in.col(b), over the b in `terms`.
// `before_tile()` is called between short bursts of arithmetic, which can hide a prefetch.
template <class Scalar, class Terms, class Hook>
[[gnu::flatten]] void multiply_batch(const Scalar* x, Index a_step, Index b_step,
                                     const Terms& terms, const BatchArray<Scalar>& in,
                                     BatchArray<Scalar>& out, Hook before_tile) {
  using BatchColumn = Eigen::Array<Scalar, kFoldBatchSize, 1>;
  constexpr int kTile = 32 / sizeof(Scalar);
  const auto compute_tile = [&]<int Size>(Index first) {
    BatchColumn sums[Size];
    for (BatchColumn& sum : sums) sum.setZero();
    for (const Index b : terms) {
      const Scalar* const line = x + first * a_step + b * b_step;
      const BatchColumn broadcast = in.col(b);
#pragma GCC unroll 8
      for (int a = 0; a < Size; ++a) sums[a] += line[a * a_step] * broadcast;
    }
    for (int a = 0; a < Size; ++a) out.col(first + a) = sums[a];
  };
  if (out.cols() < kTile) {
    for (Index a = 0; a < out.cols(); ++a) compute_tile.template operator()<1>(a);
    return;
  }
  // The last tile overlaps the one before it.
  for (Index a = 0; a < out.cols(); a += kTile) {
    before_tile();
    compute_tile.template operator()<kTile>(std::min(a, out.cols() - kTile));
  }
}

}  // namespace huberfit
