#include "design/genotype_design.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/parallel.hpp"

namespace huberfit {
namespace {

constexpr Index kRunLength = GenotypeTiles::kMarkers;  // entries that share a rounding scale
constexpr Index kCallsPerWord = 32, kWordsPerRun = kRunLength / kCallsPerWord;
constexpr Index kWordsPerLine = kCallsPerLine / kCallsPerWord;

using RunWeights = Eigen::Array<float, kRunLength, 1>;

// Up to eight columns of one run of entries, in the kernel's layout.
struct alignas(kCallLineBytes) RoundedPanel {
  std::int8_t weights[kRunLength * kMaxKernelColumns];
  float scales[kMaxKernelColumns] = {};
  bool is_zero = true;
};

// Vectors rounded to eight bits. If `precise`, each has a second column: its rounding error.
class RoundedVectors {
 public:
  // Rounds vectors∘factors, and sums the result times `centres`. Empty stands for ones.
  RoundedVectors(FloatRowsIn vectors, VectorIn factors, VectorIn centres, bool precise,
                 bool transposed_order, int threads)
      : parts_(1 + precise),
        column_count_(parts_ * vectors.rows()),
        panel_count_((column_count_ + kMaxKernelColumns - 1) / kMaxKernelColumns),
        run_count_((vectors.cols() + kRunLength - 1) / kRunLength),
        panels_(run_count_ * panel_count_),
        run_sums_(Matrix::Zero(vectors.rows(), run_count_)) {
    parallel_for(run_count_, threads, [&](Index run, int) {
      const Index first = run * kRunLength, size = std::min(kRunLength, vectors.cols() - first);
      const auto load = [&](VectorIn all) {
        RunWeights values = RunWeights::Ones();
        if (all.size()) values.head(size) = all.segment(first, size).cast<float>();
        return values;
      };
      const RunWeights run_factors = load(factors), run_centres = load(centres);
      for (Index k = 0; k < vectors.rows(); ++k) {
        RunWeights values = RunWeights::Zero();
        values.head(size) = vectors.row(k).segment(first, size).transpose();
        values *= run_factors;
        for (Index part = 0; part < parts_; ++part) {
          const RunWeights rounded = round_run(values, run, k * parts_ + part, transposed_order);
          run_sums_(k, run) += (rounded * run_centres).cast<double>().sum();
          values -= rounded;
        }
      }
    });
  }

  Index run_count() const { return run_count_; }
  Vector compute_sums() const { return run_sums_.rowwise().sum(); }

  // Scratch space for the products of this many rows.
  std::vector<float> make_products(Index row_count) const {
    return std::vector<float>(panel_count_ * row_count * kMaxKernelColumns);
  }

  // Adds the products of `rows`, which start at `first_row` of `row_count`, with one run.
  void accumulate(const CallRows& rows, Index run, Index first_row, Index row_count,
                  std::vector<float>& products) const {
    for (Index p = 0; p < panel_count_; ++p) {
      const RoundedPanel& panel = panels_[run * panel_count_ + p];
      if (panel.is_zero) continue;
      accumulate_call_products(rows, panel.weights, get_width(p), panel.scales,
                               &products[(p * row_count + first_row) * kMaxKernelColumns]);
    }
  }

  float get_product(const std::vector<float>& products, Index row_count, Index row,
                    Index vector) const {
    const Index column = vector * parts_, panel = column / kMaxKernelColumns;
    const float* const entry =
        &products[(panel * row_count + row) * kMaxKernelColumns + column % kMaxKernelColumns];
    return parts_ == 1 ? entry[0] : entry[0] + entry[1];
  }

 private:
  Index get_width(Index panel) const {
    return std::min(kMaxKernelColumns, column_count_ - panel * kMaxKernelColumns);
  }

  // Stores the rounded values, and returns them.
  RunWeights round_run(const RunWeights& values, Index run, Index column, bool transposed_order) {
    RoundedPanel& panel = panels_[run * panel_count_ + column / kMaxKernelColumns];
    const Index width = get_width(column / kMaxKernelColumns), c = column % kMaxKernelColumns;
    const float scale = std::max(values.abs().maxCoeff() / 127, 1e-30f);
    const RunWeights levels = (values / scale).rint();
    panel.scales[c] = scale;
    panel.is_zero &= scale == 1e-30f;
    // transpose_tile() puts marker 64·r + w at position 32·w + r.
    for (Index line = 0; line < kMaxKernelLines; ++line) {
      for (Index field = 0; field < 4; ++field) {
        const Index first = line * kCallsPerLine + field;
        std::int8_t* const out = &panel.weights[get_weight_offset(first, c, width)];
        for (Index b = 0; b < kCallLineBytes; ++b) {
          const Index entry = transposed_order
                                  ? (b % 8 * 4 + field) * kWordsPerRun + 8 * line + b / 8
                                  : first + 4 * b;
          out[b] = static_cast<std::int8_t>(levels[entry]);
        }
      }
    }
    return scale * levels;
  }

  Index parts_, column_count_, panel_count_, run_count_;
  std::vector<RoundedPanel> panels_;
  Matrix run_sums_;
};

// 32 samples × 2,048 markers. The padding keeps a tile's eight blocks in different cache sets.
struct alignas(kCallLineBytes) SampleBlock {
  std::uint64_t words[kCallsPerWord][kWordsPerRun];
  std::uint8_t padding[kCallLineBytes];
};
using TransposedTile = std::array<SampleBlock, kWordsPerLine>;

// Exchanges the off-diagonal Size × Size blocks of 32 × 32 matrices of two-bit fields.
template <int Size>
void exchange_fields(SampleBlock& block) {
  constexpr std::uint64_t kMask = ~std::uint64_t{0} / ((std::uint64_t{1} << 2 * Size) + 1);
  for (int row = 0; row < kCallsPerWord; ++row) {
    if (row & Size) continue;
    std::uint64_t *const upper = block.words[row], *const lower = block.words[row + Size];
#pragma omp simd
    for (Index w = 0; w < kWordsPerRun; ++w) {
      const std::uint64_t difference = (upper[w] >> 2 * Size ^ lower[w]) & kMask;
      upper[w] ^= difference << 2 * Size;
      lower[w] ^= difference;
    }
  }
  if constexpr (Size > 1) exchange_fields<Size / 2>(block);
}

// Gathers each block's words; exchange_fields<16>() then gives it a row per sample.
void transpose_tile(const std::uint8_t* tile, TransposedTile& out) {
  for (Index row = 0; row < kCallsPerWord; ++row) {
    for (Index w = 0; w < kWordsPerRun; ++w, tile += kCallLineBytes) {
      __builtin_prefetch(tile + 32 * kCallLineBytes);
      for (Index b = 0; b < kWordsPerLine; ++b) std::memcpy(&out[b].words[row][w], tile + 8 * b, 8);
    }
  }
}

}  // namespace

GenotypeDesign::GenotypeDesign(const std::uint8_t* bytes, Index sample_count, Vector means,
                               Vector inverse_scales)
    : Design(sample_count, means.size(), false),
      bytes_(bytes),
      tiles_{sample_count},
      means_(std::move(means)),
      inverse_scales_(std::move(inverse_scales)) {}

void GenotypeDesign::copy_column(Index j, VectorOut out) const {
  double values[4];
  for (int count = 0; count < 4; ++count) values[count] = (count - means_[j]) * inverse_scales_[j];
  for (Index first = 0; first < rows_; first += kCallsPerLine) {
    const std::uint8_t* const line = bytes_ + tiles_.get_line_offset(j, first / kCallsPerLine);
    for (Index i = 0; i < std::min(kCallsPerLine, rows_ - first); ++i) {
      out[first + i] = values[line[i / 4] >> 2 * (i % 4) & 3];
    }
  }
}

void GenotypeDesign::copy_rows(Indices indices, RowMatrixOut out) const {
  for (Index k = 0; k < std::ssize(indices); ++k) {
    const Index strip = indices[k] / kCallsPerLine, i = indices[k] % kCallsPerLine;
    for (Index j = 0; j < cols(); ++j) {
      const int count = bytes_[tiles_.get_line_offset(j, strip) + i / 4] >> 2 * (i % 4) & 3;
      out(k, j) = (count - means_[j]) * inverse_scales_[j];
    }
  }
}

void GenotypeDesign::multiply(VectorIn coef, VectorOut out) const {
  Vector column(rows_);
  out.setZero();
  for (Index j = 0; j < cols(); ++j) {
    if (coef[j] == 0) continue;
    check_interrupt();
    copy_column(j, column);
    out += coef[j] * column;
  }
}

void GenotypeDesign::multiply_transposed(VectorIn v, VectorOut out) const {
  Vector column(rows_);
  for (Index j = 0; j < cols(); ++j) {
    check_interrupt();
    copy_column(j, column);
    out[j] = column.dot(v);
  }
}

void GenotypeDesign::multiply_rounded(FloatRowsIn coefs, bool precise, int threads,
                                      FloatRowsOut out) const {
  const RoundedVectors rounded(coefs, inverse_scales_, means_, precise, true, threads);
  const Vector offsets = rounded.compute_sums();
  std::vector<TransposedTile> buffers(threads);
  parallel_for(tiles_.count_strips(), threads, [&](Index strip, int worker) {
    std::vector<float> products = rounded.make_products(kCallsPerLine);
    const Index first = strip * kCallsPerLine, size = std::min(kCallsPerLine, rows_ - first);
    for (Index run = 0; run < rounded.run_count(); ++run) {
      check_interrupt();
      transpose_tile(bytes_ + tiles_.get_line_offset(run * kRunLength, strip), buffers[worker]);
      for (Index row = 0; row < size; row += kCallsPerWord) {
        SampleBlock& block = buffers[worker][row / kCallsPerWord];
        exchange_fields<kCallsPerWord / 2>(block);
        const CallRows rows{reinterpret_cast<const std::uint8_t*>(block.words), kCallsPerWord,
                            kRunLength / 4, kMaxKernelLines, kCallLineBytes};
        rounded.accumulate(rows, run, row, kCallsPerLine, products);
      }
    }
    for (Index k = 0; k < out.rows(); ++k) {
      for (Index i = 0; i < size; ++i) {
        out(k, first + i) = rounded.get_product(products, kCallsPerLine, i, k) - offsets[k];
      }
    }
  });
}

void GenotypeDesign::multiply_transposed_rounded(FloatRowsIn vectors, bool precise, int threads,
                                                 FloatRowsOut out) const {
  constexpr Index kTaskMarkers = 256;
  const RoundedVectors rounded(vectors, Vector(), Vector(), precise, false, threads);
  const Vector sums = rounded.compute_sums();
  parallel_for((cols() + kTaskMarkers - 1) / kTaskMarkers, threads, [&](Index task, int) {
    const Index first = task * kTaskMarkers, size = std::min(kTaskMarkers, cols() - first);
    std::vector<float> products = rounded.make_products(size);
    for (Index run = 0; run < rounded.run_count(); ++run) {
      const Index strip = run * kMaxKernelLines;
      const CallRows rows{bytes_ + tiles_.get_line_offset(first, strip), size, kCallLineBytes,
                          std::min(kMaxKernelLines, tiles_.count_strips() - strip),
                          GenotypeTiles::kBytes};
      rounded.accumulate(rows, run, 0, size, products);
    }
    for (Index k = 0; k < out.rows(); ++k) {
      for (Index i = 0, j = first; i < size; ++i, ++j) {
        out(k, j) =
            (rounded.get_product(products, size, i, k) - means_[j] * sums[k]) * inverse_scales_[j];
      }
    }
  });
}

}  // namespace huberfit
