// Dosages from the most common kind of BGEN probability block (BGEN 1.2, layout 2).
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>

#include "base/types.hpp"

namespace huberfit {

// `data` holds P(two first alleles) and P(heterozygous) for each sample, as fractions of the
// largest Probability. The high bit of `ploidy` marks a missing sample.
template <class Probability>
void convert_bgen_probabilities(const char* __restrict ploidy, const char* __restrict data,
                                Index sample_count, float* __restrict out) {
  constexpr int kOne = std::numeric_limits<Probability>::max();
#pragma omp simd
  for (Index i = 0; i < sample_count; ++i) {
    Probability homozygous, heterozygous;
    std::memcpy(&homozygous, data + 2 * i * sizeof(Probability), sizeof(Probability));
    std::memcpy(&heterozygous, data + (2 * i + 1) * sizeof(Probability), sizeof(Probability));
    const float dosage = static_cast<float>(2 * (kOne - homozygous) - heterozygous) / kOne;
    out[i] = dosage + ((ploidy[i] & 0x80) ? std::numeric_limits<float>::quiet_NaN() : 0.0f);
  }
}

// Writes the second allele's dosages to `out` and returns true, if the decompressed `block` is
// biallelic, diploid and unphased, with 8 or 16 bits. Its fields are the number of samples (4
// bytes) and of alleles (2), the minimum and maximum ploidy, a byte for each sample, the phased
// flag, the bit depth and the probabilities.
inline bool decode_bgen_block(std::string_view block, Index sample_count, float* out) {
  const Index header_size = 10 + sample_count;
  if (std::ssize(block) < header_size || block.substr(4, 4) != std::string_view("\2\0\2\2", 4)) {
    return false;
  }
  const bool is_phased = block[header_size - 2];
  const Index bit_depth = block[header_size - 1];
  if (is_phased || (bit_depth != 8 && bit_depth != 16) ||
      std::ssize(block) != header_size + sample_count * bit_depth / 4) {
    return false;
  }
  const auto convert = bit_depth == 8 ? convert_bgen_probabilities<std::uint8_t>
                                      : convert_bgen_probabilities<std::uint16_t>;
  convert(block.data() + 8, block.data() + header_size, sample_count, out);
  return true;
}

}  // namespace huberfit
