#include "design/packed_genotypes.hpp"

#include <bit>
#include <cstring>

#include "base/parallel.hpp"

namespace huberfit {
namespace {

static_assert(std::endian::native == std::endian::little, "calls are read a word at a time");

// A variant's sums stay in registers for a word of calls, whose tables fit in the second-level
// cache. Words are gathered a cache line at a time, so that the inner loop reads memory in order.
constexpr Index kWordBytes = 8, kLineBytes = 64;

// table[byte] = Σ dosage·row over the byte's four calls, with a missing call as 0.
template <class Sums>
void tabulate_byte(const Sums* rows, Sums* table) {
  const auto dosage = [](int code) { return code == kMissingCall ? 0 : kCallDosages[code]; };
  Sums low[16];
  for (int two = 0; two < 16; ++two)
    low[two] = dosage(two % 4) * rows[0] + dosage(two / 4) * rows[1];
  for (int two = 0; two < 16; ++two) {
    const Sums high = dosage(two % 4) * rows[2] + dosage(two / 4) * rows[3];
    for (const Sums& sum : low) *table++ = high + sum;
  }
}

}  // namespace

template <class Number>
bool pack_calls(const Number* dosages, Index variants, Index samples, std::uint8_t* out) {
  const Index width = packed_width(samples);
  std::vector<std::uint8_t> buffer(4 * width);
  std::uint8_t* __restrict const codes = buffer.data();
  for (Index v = 0; v < variants; ++v, dosages += samples, out += width) {
    std::uint8_t invalid = 0;
    for (Index i = 0; i < samples; ++i) {
      const Number x = dosages[i];
      const std::uint8_t code = (x == 0 ? 3 : 0) | (x == 1 ? 2 : 0) | ((x != x) | (x == -9));
      invalid |= (code == 0) & (x != 2);
      codes[i] = code;
    }
    if (invalid) return false;
#pragma omp simd
    for (Index b = 0; b < width; ++b) {
      std::uint32_t four;
      std::memcpy(&four, codes + 4 * b, 4);
      out[b] = static_cast<std::uint8_t>(four | four >> 6 | four >> 12 | four >> 18);
    }
  }
  return true;
}

template bool pack_calls(const double*, Index, Index, std::uint8_t*);
template bool pack_calls(const float*, Index, Index, std::uint8_t*);
template bool pack_calls(const std::int8_t*, Index, Index, std::uint8_t*);

PackedCalls::PackedCalls(const std::uint8_t* bytes, Index variants, Index width, Indices samples)
    : bytes_(bytes),
      variants_(variants),
      width_(width),
      samples_(samples),
      selected_((width + 7) / 8),
      rows_(4 * width) {
  for (Index k = 0; k < std::ssize(samples); ++k) {
    selected_[samples[k] / 32] |= std::uint64_t{1} << 2 * (samples[k] % 32);
    rows_[samples[k]] = k;
  }
}

// visit(first sample, low bits, high bits) for each 32 samples, with 0 for those not selected.
template <class Visitor>
void PackedCalls::for_each_word(Index variant, Visitor visit) const {
  const std::uint8_t* const row = bytes_ + variant * width_;
  const auto load = [&](Index w, Index size) {
    std::uint64_t word = 0;
    std::memcpy(&word, row + 8 * w, size);
    visit(32 * w, word & selected_[w], word >> 1 & selected_[w]);
  };
  for (Index w = 0; w < width_ / 8; ++w) load(w, 8);
  if (width_ % 8) load(width_ / 8, width_ % 8);
}

CallCounts PackedCalls::count_calls(Index variant) const {
  int odd = 0, upper = 0, both = 0;
  for_each_word(variant, [&](Index, std::uint64_t low, std::uint64_t high) {
    odd += std::popcount(low);
    upper += std::popcount(high);
    both += std::popcount(low & high);
  });
  const double none = both, one = upper - both, missing = odd - both;
  return {none, one, samples_.size() - none - one - missing};
}

void PackedCalls::find_missing(Index variant, std::vector<Index>& rows) const {
  for_each_word(variant, [&](Index first, std::uint64_t low, std::uint64_t high) {
    for (std::uint64_t bits = low & ~high; bits; bits &= bits - 1) {
      rows.push_back(rows_[first + std::countr_zero(bits) / 2]);
    }
  });
}

void PackedCalls::unpack_dosages(Index variant, VectorOut out) const {
  const std::uint8_t* const row = bytes_ + variant * width_;
  double* next = out.data();
  for (const Index i : samples_) *next++ = kCallDosages[row[i >> 2] >> 2 * (i & 3) & 3];
}

// Of the cache line of each variant from byte `start`: every variant's first word, and so on.
void PackedCalls::gather_words(Index start, std::uint8_t* words) const {
  check_interrupt();
  for (Index v = 0; v < variants_; ++v) {
    std::uint8_t last_line[kLineBytes] = {};
    const std::uint8_t* line = bytes_ + v * width_ + start;
    if (start + kLineBytes > width_) {
      std::copy_n(line, width_ - start, last_line);
      line = last_line;
    }
    for (Index b = 0; b < kLineBytes; b += kWordBytes) {
      std::memcpy(words + b * variants_ + v * kWordBytes, line + b, kWordBytes);
    }
  }
}

// A byte has 256 values, so the sum over its four samples is looked up rather than multiplied.
template <int Width>
void PackedCalls::add_panel(MatrixIn columns, MatrixOut out) const {
  using Sums = Eigen::Array<double, Width, 1>;
  std::vector<Sums> rows(32 * selected_.size(), Sums::Zero()), sums(variants_, Sums::Zero());
  for (Index k = 0; k < columns.rows(); ++k) {
    std::ranges::copy(columns.row(k), rows[samples_[k]].data());
  }
  std::vector<Sums> tables(256 * kWordBytes);
  std::vector<std::uint8_t> words(variants_ * kLineBytes);
  for (Index start = 0; start < width_; start += kWordBytes) {
    if (start % kLineBytes == 0) gather_words(start, words.data());
    for (Index b = 0; b < kWordBytes; ++b) tabulate_byte(&rows[4 * (start + b)], &tables[256 * b]);
    const std::uint8_t* word = &words[start % kLineBytes * variants_];
    const Sums* const table = tables.data();
    for (Sums& total : sums) {
      Sums sum = total;
#pragma GCC unroll 8
      for (Index b = 0; b < kWordBytes; ++b) sum += table[256 * b + *word++];
      total = sum;
    }
  }
  for (Index v = 0; v < variants_; ++v) std::copy_n(sums[v].data(), out.rows(), &out(0, v));
}

Matrix PackedCalls::compute_products(MatrixIn columns) const {
  Matrix out(columns.cols(), variants_);
  for (Index first = 0; first < columns.cols(); first += 12) {
    const Index count = std::min<Index>(12, columns.cols() - first);
    const auto panel = count > 4 ? &PackedCalls::add_panel<12> : &PackedCalls::add_panel<4>;
    (this->*panel)(columns.middleCols(first, count), out.middleRows(first, count));
  }
  return out;
}

}  // namespace huberfit
