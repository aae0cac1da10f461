#include "solvers/penalised/quantised_design.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/parallel.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace huberfit {
namespace {

constexpr Index kQuantisedPanelWidth = QuantisedDesign::kPanelWidth;
constexpr double kMaxInt8 = 127, kMaxInt16 = 32000;

// sums[c] = Σ_i byte_ic·v_i over one panel.
void multiply_quantised_panel(const std::int8_t* bytes, const std::int16_t* v, Index pairs,
                              std::int32_t* sums) {
#ifdef __AVX2__
  __m256i totals[4] = {};
  for (Index pair = 0; pair < pairs; ++pair, bytes += 2 * kQuantisedPanelWidth) {
    __builtin_prefetch(bytes + 2048);
    std::int32_t v_pair;
    std::memcpy(&v_pair, v + 2 * pair, sizeof v_pair);
    const __m256i broadcast = _mm256_set1_epi32(v_pair);
    for (int k = 0; k < 4; ++k) {
      const __m128i packed = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes) + k);
      const __m256i products = _mm256_madd_epi16(_mm256_cvtepi8_epi16(packed), broadcast);
      totals[k] = _mm256_add_epi32(totals[k], products);
    }
  }
  for (int k = 0; k < 4; ++k) _mm256_storeu_si256(reinterpret_cast<__m256i*>(sums) + k, totals[k]);
#else
  std::int32_t totals[kQuantisedPanelWidth] = {};
  for (Index pair = 0; pair < pairs; ++pair, bytes += 2 * kQuantisedPanelWidth) {
    const std::int16_t first = v[2 * pair], second = v[2 * pair + 1];
#pragma omp simd
    for (Index c = 0; c < kQuantisedPanelWidth; ++c) {
      totals[c] += bytes[2 * c] * first + bytes[2 * c + 1] * second;
    }
  }
  std::copy_n(totals, kQuantisedPanelWidth, sums);
#endif
}

}  // namespace

QuantisedDesign::QuantisedDesign(const DenseDesign& design, int threads)
    : rows_(design.rows()),
      features_(design.cols() - design.has_intercept()),
      intercept_(design.has_intercept()),
      steps_(panel_count() * kPanelWidth),
      bytes_(new std::int8_t[panel_count() * panel_bytes()]) {
  constexpr Index kPanelsPerTask = 16;
  const bool by_rows = design.order() == Order::rows;
  const Index row_stride = by_rows ? features_ : 1, column_stride = by_rows ? 1 : rows_;
  parallel_for(
      (panel_count() + kPanelsPerTask - 1) / kPanelsPerTask, threads, [&](Index task, int) {
        check_interrupt();
        std::vector<double> block(panel_bytes());
        const Index end = std::min((task + 1) * kPanelsPerTask, panel_count());
        for (Index panel = task * kPanelsPerTask; panel < end; ++panel) {
          const Index width = std::min(kPanelWidth, features_ - panel * kPanelWidth);
          const double* panel_start = design.values() + panel * kPanelWidth * column_stride;
          for (Index i = 0; i < rows_; ++i) {
            const double* row = panel_start + i * row_stride;
            if (by_rows && width == kPanelWidth) {
              for (Index c = 0; c < kPanelWidth; c += 8)
                __builtin_prefetch(row + 8 * row_stride + c);
              std::memcpy(&block[i * kPanelWidth], row, kPanelWidth * sizeof(double));
            } else {
              for (Index c = 0; c < width; ++c) block[i * kPanelWidth + c] = row[c * column_stride];
            }
          }
          quantise_panel(panel, block.data());
        }
      });
}

void QuantisedDesign::quantise_panel(Index panel, const double* block) {
  using Row = Eigen::Array<double, kPanelWidth, 1>;
  Row low = Row::Map(block), high = low;
  for (Index i = 1; i < rows_; ++i) {
    low = low.min(Row::Map(block + i * kPanelWidth));
    high = high.max(Row::Map(block + i * kPanelWidth));
  }
  // An offset drops out of the product with a vector that sums to zero.
  const Row offset = intercept_ ? Row(low / 2 + high / 2) : Row::Zero();
  const Row step = (high - offset).max(offset - low) / kMaxInt8;
  const Row inverse = step.max(std::numeric_limits<double>::min()).inverse();
  steps_.segment<kPanelWidth>(panel * kPanelWidth) = step;

  // Adding 1.5·2⁵² rounds to an integer and leaves it in the low bits.
  const auto to_byte = [&](const double* row, Index c) {
    return std::bit_cast<std::uint64_t>((row[c] - offset[c]) * inverse[c] + 0x1.8p52) & 0xff;
  };
  for (Index i = 0; i < rows_; i += 2) {
    const double* row = block + i * kPanelWidth;
    std::uint16_t pairs[kPanelWidth];
    static_assert(std::endian::native == std::endian::little);
#pragma omp simd
    for (Index c = 0; c < kPanelWidth; ++c)
      pairs[c] = to_byte(row, c) | to_byte(row + kPanelWidth, c) << 8;
    std::memcpy(&bytes_[panel * panel_bytes() + i * kPanelWidth], pairs, sizeof pairs);
  }
}

QuantisedDesign::Multipliers QuantisedDesign::compute_multipliers(
    VectorIn inverse_l1_weights) const {
  const Vector exact = inverse_l1_weights.tail(features_).cwiseProduct(steps_.head(features_));
  Multipliers multipliers{std::vector<float>(steps_.size()), exact.maxCoeff()};
  const double inverse = (1 + 1e-5) / multipliers.max_value;  // rounds upwards, as a bound must
  for (Index j = 0; j < features_; ++j) {
    multipliers.relative[j] = exact[j] > 0 ? std::max(exact[j] * inverse, 1e-30) : 0;
  }
  return multipliers;
}

template <class Visitor>
void QuantisedDesign::visit_bounds(VectorIn v, const Multipliers& multipliers, bool positive,
                                   Visitor visit) const {
  // `v_step` keeps every entry within 16 bits and every sum within 32.
  const double l1_norm = v.lpNorm<1>();
  const double v_step =
      std::max(v.lpNorm<Eigen::Infinity>() / kMaxInt16, kMaxInt8 * l1_norm / 0x1p30);
  if (!(v_step * multipliers.max_value > 0)) return;
  std::vector<std::int16_t> rounded(rows_ + rows_ % 2);
  for (Index i = 0; i < rows_; ++i) rounded[i] = static_cast<std::int16_t>(v[i] / v_step);

  // Each byte has an error of at most ½, and each entry of `rounded` of at most 1.
  const float margin = l1_norm / v_step / 2 + kMaxInt8 * rows_;
  const float negative_factor = positive ? 0 : -1;
  const double unit = v_step * multipliers.max_value;
  for (Index panel = 0; panel < panel_count(); ++panel) {
    std::int32_t sums[kPanelWidth];
    multiply_quantised_panel(&bytes_[panel * panel_bytes()], rounded.data(), (rows_ + 1) / 2, sums);
    const float* multiplier = &multipliers.relative[panel * kPanelWidth];
    Eigen::Array<float, kPanelWidth, 1> bounds;
#pragma omp simd
    for (Index c = 0; c < kPanelWidth; ++c) {
      const float sum = sums[c], mirrored = negative_factor * sum;
      bounds[c] = ((sum > mirrored ? sum : mirrored) + margin) * multiplier[c];
    }
    visit(panel * kPanelWidth, bounds, unit);
  }
}

void QuantisedDesign::find_candidates(VectorIn v, const Multipliers& multipliers, bool positive,
                                      double cutoff, std::vector<Index>& candidates) const {
  visit_bounds(v, multipliers, positive, [&](Index first, const auto& bounds, double unit) {
    const float threshold = std::clamp(cutoff / unit, 1e-35, 1e35);
    if (bounds.maxCoeff() < threshold) return;
    for (Index c = 0; c < kPanelWidth; ++c) {
      if (bounds[c] >= threshold) candidates.push_back(first + c + intercept_);
    }
  });
}

void QuantisedDesign::bound_entry_alphas(VectorIn v, const Multipliers& multipliers, bool positive,
                                         VectorOut out) const {
  out.setZero();
  visit_bounds(v, multipliers, positive, [&](Index first, const auto& bounds, double unit) {
    for (Index c = 0; c < std::min(kPanelWidth, features_ - first); ++c)
      out[first + c + intercept_] = unit * bounds[c];
  });
}

}  // namespace huberfit
