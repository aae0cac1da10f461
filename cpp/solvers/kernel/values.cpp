#include "solvers/kernel/values.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <stdexcept>

#include "base/parallel.hpp"
#include "base/simd.hpp"

namespace huberfit {
namespace {

// A tile of this size fits in registers.
constexpr Index kKernelTileHeight = 4, kKernelTileWidth = 2 * kLanes;

using PackBits = std::uint64_t __attribute__((vector_size(sizeof(simd::Pack))));

enum class PairSum { squared_differences, absolute_differences, products };

template <PairSum Kind>
void compute_tile_sums(const double* const* points, const double* panel, Index features,
                       double* out, Index stride) {
  simd::Pack sums[kKernelTileHeight][2] = {};
  for (Index j = 0; j < features; ++j, panel += kKernelTileWidth) {
#pragma GCC unroll 8
    for (Index k = 0; k < 2 * kKernelTileHeight; ++k) {
      const simd::Pack centre = simd::load(panel + k % 2 * kLanes),
                       difference = centre - points[k / 2][j];
      simd::Pack& sum = sums[k / 2][k % 2];
      if constexpr (Kind == PairSum::squared_differences) sum += difference * difference;
      if constexpr (Kind == PairSum::absolute_differences)
        sum += simd::Pack(PackBits(difference) & (~0ull >> 1));
      if constexpr (Kind == PairSum::products) sum += centre * points[k / 2][j];
    }
  }
#pragma GCC unroll 8
  for (Index k = 0; k < 2 * kKernelTileHeight; ++k) {
    simd::store(out + k / 2 * stride + k % 2 * kLanes, sums[k / 2][k % 2]);
  }
}

// exp(−γd) = 2^k·exp(r) with |r| ≤ log(2)/2, twice as fast as Eigen's, which takes any argument.
// The argument is clamped at −100, because subnormal products would slow later arithmetic.
void apply_exponential_decay(double gamma, double* values, Index count) {
  constexpr double kRoundingShift = 0x1.8p52;  // x + this holds round(x) in its low bits
  constexpr double kLog2High = 0x1.62e42fee00000p-1, kLog2Low = 0x1.a39ef35793c76p-33;
#pragma omp simd
  for (Index i = 0; i < count; ++i) {
    const double unbounded = -gamma * values[i], x = unbounded > -100 ? unbounded : -100;
    const double rounded = x * (1 / (kLog2High + kLog2Low)) + kRoundingShift,
                 k = rounded - kRoundingShift;
    const double r = x - k * kLog2High - k * kLog2Low, r2 = r * r, r4 = r2 * r2;
    const double low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
    const double middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
    const double high = (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600);
    const double series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    values[i] = std::bit_cast<double>(std::bit_cast<std::uint64_t>(series) +
                                      (std::bit_cast<std::uint64_t>(rounded) << 52));
  }
}

// (γ·value + coef0)^degree, for a multiple of kLanes values.
void raise_to_degree(double gamma, double coef0, int degree, double* values, Index count) {
  for (Index i = 0; i < count; i += kLanes) {
    simd::Pack base = gamma * simd::load(values + i) + coef0, power = simd::Pack{} + 1;
    for (int exponent = degree; exponent > 0; exponent /= 2, base *= base) {
      if (exponent % 2) power *= base;
    }
    simd::store(values + i, power);
  }
}

}  // namespace

DenseKernel::DenseKernel(const Matrix& centres, const std::string& name, double gamma, double coef0,
                         int degree)
    : centre_count_(centres.cols()), name_(name), gamma_(gamma), coef0_(coef0), degree_(degree) {
  panels_.setZero(kKernelTileWidth * centres.rows(), (centres.cols() - 1) / kKernelTileWidth + 1);
  for (Index c = 0; c < centres.cols(); ++c) {
    for (Index j = 0; j < centres.rows(); ++j) {
      panels_(j * kKernelTileWidth + c % kKernelTileWidth, c / kKernelTileWidth) = centres(j, c);
    }
  }
}

void DenseKernel::fill_matrix(const Matrix& points, bool lower_triangle, VectorOut out) const {
  const Index size =
      lower_triangle ? centre_count_ * (centre_count_ + 1) / 2 : centre_count_ * points.cols();
  if (out.size() != size || (lower_triangle && points.cols() != centre_count_)) {
    throw std::invalid_argument("out has " + std::to_string(out.size()) +
                                " entries, which does not match " + std::to_string(points.cols()) +
                                " points and " + std::to_string(centre_count_) + " centres");
  }
  double* next = out.data();
  for_each_point(points, lower_triangle, [&](Index i, const double* values) {
    next = std::copy_n(values, lower_triangle ? i + 1 : centre_count_, next);
  });
}

Vector DenseKernel::multiply(const Matrix& points, const Vector& coef) const {
  if (coef.size() != centre_count_) {
    throw std::invalid_argument("coef has " + std::to_string(coef.size()) + " entries, expected " +
                                std::to_string(centre_count_));
  }
  Vector out(points.cols());
  for_each_point(points, false, [&](Index i, const double* values) {
    out[i] = coef.dot(Eigen::Map<const Vector>(values, centre_count_));
  });
  return out;
}

void DenseKernel::for_each_point(const Matrix& points, bool lower_triangle,
                                 const std::function<void(Index, const double*)>& visit) const {
  if (points.rows() * kKernelTileWidth != panels_.rows()) {
    throw std::invalid_argument("points have " + std::to_string(points.rows()) +
                                " features, but centres have " +
                                std::to_string(panels_.rows() / kKernelTileWidth));
  }
  constexpr Index kBatch = 4 * kKernelTileHeight;  // points per pass over the centres
  const bool polynomial = name_ == "poly";
  const auto sums = polynomial       ? compute_tile_sums<PairSum::products>
                    : name_ == "rbf" ? compute_tile_sums<PairSum::squared_differences>
                                     : compute_tile_sums<PairSum::absolute_differences>;
  Matrix values(kKernelTileWidth * (panels_.cols() | 1), kBatch);
  for (Index first = 0; first < points.cols(); first += kBatch) {
    check_interrupt();
    const Index count = std::min(kBatch, points.cols() - first);
    const Index panels =
        lower_triangle ? (first + count - 1) / kKernelTileWidth + 1 : panels_.cols();
    const double* batch[kBatch];
    for (Index k = 0; k < kBatch; ++k) {
      batch[k] = &points(0, first + std::min(k, count - 1));
    }
    for (Index panel = 0; panel < panels; ++panel) {
      for (Index k = 0; k < count; k += kKernelTileHeight) {
        sums(batch + k, &panels_(0, panel), points.rows(), &values(panel * kKernelTileWidth, k),
             values.rows());
      }
    }
    for (Index k = 0; k < count; ++k) {
      if (polynomial) {
        raise_to_degree(gamma_, coef0_, degree_, &values(0, k), panels * kKernelTileWidth);
      } else {
        apply_exponential_decay(gamma_, &values(0, k), panels * kKernelTileWidth);
      }
      visit(first + k, &values(0, k));
    }
  }
}

}  // namespace huberfit
