// Dot products of two-bit allele counts with eight-bit weights.
#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace huberfit {

// A line is 64 bytes: 256 allele counts, four to a byte with the first in the low bits.
inline constexpr Index kCallLineBytes = 64, kCallsPerLine = 256;
// Sums over this many lines fit the 16-bit accumulators: 64 additions of at most 2·2·127.
inline constexpr Index kMaxKernelLines = 8, kMaxKernelColumns = 8;

// Rows of allele counts. Line j of row i starts at bytes + i·row_stride + j·line_stride.
struct CallRows {
  const std::uint8_t* bytes;
  Index row_count, row_stride, line_count, line_stride;
};

// Where the kernel reads the weight of the count at `position` in a row.
constexpr Index get_weight_offset(Index position, Index column, Index column_count) {
  const Index line = position / kCallsPerLine, field = position % 4;
  return ((4 * line + field) * column_count + column) * kCallLineBytes +
         position % kCallsPerLine / 4;
}

// out[i·kMaxKernelColumns + c] += scales[c]·(row i · column c of the weights)
void accumulate_call_products(const CallRows& rows, const std::int8_t* weights, Index column_count,
                              const float* scales, float* out);

}  // namespace huberfit
