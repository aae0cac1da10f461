// Standardised genotypes, stored at two bits each, as a design of samples × markers.
#pragma once

#include "design/design.hpp"
#include "design/integer_kernel.hpp"

namespace huberfit {

// One vector in each row.
using FloatRows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using FloatRowsIn = const Eigen::Ref<const FloatRows>&;
using FloatRowsOut = Eigen::Ref<FloatRows>;

// Allele counts in tiles of 2,048 markers × 256 samples, a line per marker, padded with zeros.
// A tile fits in the second-level cache, so one copy serves the products with X and with Xᵀ.
struct GenotypeTiles {
  static constexpr Index kMarkers = kMaxKernelLines * kCallsPerLine;
  static constexpr Index kBytes = kMarkers * kCallLineBytes;

  Index count_strips() const { return (sample_count + kCallsPerLine - 1) / kCallsPerLine; }
  Index count_bytes(Index marker_count) const {
    return (marker_count + kMarkers - 1) / kMarkers * count_strips() * kBytes;
  }
  Index get_line_offset(Index marker, Index strip) const {
    return (marker / kMarkers * count_strips() + strip) * kBytes +
           marker % kMarkers * kCallLineBytes;
  }

  Index sample_count;
};

// Column j is (g_j − means[j])·inverse_scales[j]. There is no intercept.
class GenotypeDesign final : public Design {
 public:
  // Borrows `bytes`, which store_markers() filled.
  GenotypeDesign(const std::uint8_t* bytes, Index sample_count, Vector means,
                 Vector inverse_scales);

  void multiply(VectorIn coef, VectorOut out) const override;
  void multiply_transposed(VectorIn v, VectorOut out) const override;
  void copy_rows(Indices indices, RowMatrixOut out) const override;
  void copy_column(Index j, VectorOut out) const override;

  // The same products for many vectors, in integer arithmetic. Each run of 2,048 entries is first
  // rounded to eight bits, which changes a vector by about 1% of its norm; `precise` makes that 16
  // bits, at twice the cost. Results do not depend on `threads`.
  void multiply_rounded(FloatRowsIn coefs, bool precise, int threads, FloatRowsOut out) const;
  void multiply_transposed_rounded(FloatRowsIn vectors, bool precise, int threads,
                                   FloatRowsOut out) const;

 private:
  const std::uint8_t* bytes_;
  GenotypeTiles tiles_;
  Vector means_, inverse_scales_;
};

}  // namespace huberfit
