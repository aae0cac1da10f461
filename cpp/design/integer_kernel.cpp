#include "design/integer_kernel.hpp"

#include <array>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace huberfit {
namespace {

#ifdef __AVX2__

inline __m256i load_bytes(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

// out[c] += scales[c]·(the sum of the 32-bit lanes of sums[c])
inline void add_lane_sums(const __m256i (&sums)[kMaxKernelColumns], const float* scales,
                          float* out) {
  const auto fold = [&](int c) {
    return _mm256_hadd_epi32(_mm256_hadd_epi32(sums[c], sums[c + 1]),
                             _mm256_hadd_epi32(sums[c + 2], sums[c + 3]));
  };
  const __m256i low = fold(0), high = fold(4);
  const __m256i totals = _mm256_add_epi32(_mm256_permute2x128_si256(low, high, 0x20),
                                          _mm256_permute2x128_si256(low, high, 0x31));
  _mm256_storeu_ps(out, _mm256_fmadd_ps(_mm256_cvtepi32_ps(totals), _mm256_loadu_ps(scales),
                                        _mm256_loadu_ps(out)));
}

struct Avx2Instructions {
  static __m256i multiply_add(__m256i sum, __m256i counts, __m256i weights) {
    sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(counts, weights));
    asm("" : "+x"(sum));  // or the compiler regroups the additions and spills the products
    return sum;
  }
  static __m256i widen_sums(__m256i sum) { return _mm256_madd_epi16(sum, _mm256_set1_epi16(1)); }
};

// vpdpbusd is written as assembly, so that the build need not assume it: the x86-64-v4 level does
// not include VNNI.
struct VnniInstructions {
  static __m256i multiply_add(__m256i sum, __m256i counts, __m256i weights) {
#ifdef __AVX512VL__
    asm("vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(counts), "xm"(weights));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(counts), "xm"(weights));
#endif
    return sum;
  }
  static __m256i widen_sums(__m256i sum) { return sum; }
};

bool has_vnni() {
  unsigned eax = 7, ebx, ecx, edx;
#ifdef __AVX512VL__
  asm("cpuid" : "+a"(eax), "=b"(ebx), "=c"(ecx), "=d"(edx) : "2"(0));
  return ecx >> 11 & 1;
#else
  asm("cpuid" : "+a"(eax), "=b"(ebx), "=c"(ecx), "=d"(edx) : "2"(1));
  return eax >> 4 & 1;
#endif
}

template <class Instructions, int Columns>
void accumulate_columns(const CallRows& rows, const std::int8_t* weights, const float* scales,
                        float* out) {
  const __m256i mask = _mm256_set1_epi8(3);
  for (Index i = 0; i < rows.row_count; ++i, out += kMaxKernelColumns) {
    __m256i sums[kMaxKernelColumns] = {};
    for (Index line = 0; line < rows.line_count; ++line) {
      const std::uint8_t* const bytes = rows.bytes + i * rows.row_stride + line * rows.line_stride;
      __builtin_prefetch(bytes + 6 * rows.row_stride);
#pragma GCC unroll 8
      for (int step = 0; step < 8; ++step) {
        const int offset = step / 4 * 32, field = step % 4;
        const __m256i counts =
            _mm256_and_si256(_mm256_srli_epi16(load_bytes(bytes + offset), 2 * field), mask);
        const std::int8_t* const first = weights + (4 * line + field) * Columns * kCallLineBytes;
#pragma GCC unroll 8
        for (int c = 0; c < Columns; ++c) {
          sums[c] = Instructions::multiply_add(sums[c], counts,
                                               load_bytes(first + c * kCallLineBytes + offset));
        }
      }
    }
#pragma GCC unroll 8
    for (int c = 0; c < Columns; ++c) sums[c] = Instructions::widen_sums(sums[c]);
    add_lane_sums(sums, scales, out);
  }
}

#else

struct PortableInstructions {};

template <class Instructions, int Columns>
void accumulate_columns(const CallRows& rows, const std::int8_t* weights, const float* scales,
                        float* out) {
  for (Index i = 0; i < rows.row_count; ++i, out += kMaxKernelColumns) {
    std::int16_t sums[Columns][kCallLineBytes] = {};
    const std::int8_t* column = weights;
    for (Index line = 0; line < rows.line_count; ++line) {
      const std::uint8_t* const bytes = rows.bytes + i * rows.row_stride + line * rows.line_stride;
      for (int field = 0; field < 4; ++field) {
        for (int c = 0; c < Columns; ++c, column += kCallLineBytes) {
#pragma omp simd
          for (Index b = 0; b < kCallLineBytes; ++b) {
            sums[c][b] += (bytes[b] >> 2 * field & 3) * column[b];
          }
        }
      }
    }
    for (int c = 0; c < Columns; ++c) {
      int total = 0;
      for (const std::int16_t sum : sums[c]) total += sum;
      out[c] += scales[c] * static_cast<float>(total);
    }
  }
}

#endif

template <class Instructions>
auto make_kernel_table() {
  return []<int... Columns>(std::integer_sequence<int, Columns...>) {
    return std::array{&accumulate_columns<Instructions, Columns + 1>...};
  }(std::make_integer_sequence<int, kMaxKernelColumns>());
}

}  // namespace

void accumulate_call_products(const CallRows& rows, const std::int8_t* weights, Index column_count,
                              const float* scales, float* out) {
#ifdef __AVX2__
  static const auto kernels =
      has_vnni() ? make_kernel_table<VnniInstructions>() : make_kernel_table<Avx2Instructions>();
#else
  static const auto kernels = make_kernel_table<PortableInstructions>();
#endif
  kernels[column_count - 1](rows, weights, scales, out);
}

}  // namespace huberfit
