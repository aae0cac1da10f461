// Hard genotype calls, packed as in a PLINK .bed file: four samples to a byte, low bits first.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace huberfit {

// Codes 0 to 3 stand for two copies of the counted allele, a missing call, one copy and none.
inline constexpr int kMissingCall = 1;
inline constexpr double kCallDosages[4] = {2, kNaN, 1, 0};

inline Index packed_width(Index samples) { return (samples + 3) / 4; }

// False unless every dosage is 0, 1, 2 or missing (NaN or −9). Both matrices are by rows.
// Number is double, float or std::int8_t.
template <class Number>
bool pack_calls(const Number* dosages, Index variants, Index samples, std::uint8_t* out);

// The number of samples with 0, 1 and 2 copies.
using CallCounts = std::array<double, 3>;

// The calls of some of a block's samples. Borrows the bytes and the samples' indices.
class PackedCalls {
 public:
  PackedCalls(const std::uint8_t* bytes, Index variants, Index width, Indices samples);

  CallCounts count_calls(Index variant) const;

  // Appends the indices, among the selected samples, of those without a call.
  void find_missing(Index variant, std::vector<Index>& rows) const;

  // The samples' dosages, with NaN for a missing call.
  void unpack_dosages(Index variant, VectorOut out) const;

  // columnsᵀ·dosages, a column per variant; a missing call counts as 0.
  Matrix compute_products(MatrixIn columns) const;

 private:
  template <int Width>
  void add_panel(MatrixIn columns, MatrixOut out) const;
  void gather_words(Index start, std::uint8_t* words) const;
  template <class Visitor>
  void for_each_word(Index variant, Visitor visit) const;

  const std::uint8_t* bytes_;
  Index variants_, width_;
  Indices samples_;
  std::vector<std::uint64_t> selected_;  // the low bit of each selected sample's code
  std::vector<Index> rows_;              // the inverse of samples_
};

}  // namespace huberfit
