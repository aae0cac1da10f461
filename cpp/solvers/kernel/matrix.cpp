#include "solvers/kernel/matrix.hpp"

#include <stdexcept>
#include <string>

#include "base/parallel.hpp"
#include "base/simd.hpp"

namespace huberfit {
namespace {

// Adds to `out` the contribution to K·x of `Count` rows of the lower triangle and their transposes.
template <int Count>
void add_mirrored_rows(const PackedKernel& kernel, Index first, const double* x, double* out) {
  const double* rows[Count];
  double factors[Count];
  simd::Pack sums[Count] = {};
  for (int k = 0; k < Count; ++k) rows[k] = kernel.row(first + k), factors[k] = x[first + k];
  const Index vectorised_end = first / kLanes * kLanes;
  for (Index j = 0; j < vectorised_end; j += kLanes) {
    const simd::Pack x_values = simd::load(x + j);
    simd::Pack mirrored = simd::load(out + j);
#pragma GCC unroll 8
    for (int k = 0; k < Count; ++k) {
      const simd::Pack values = simd::load(rows[k] + j);
      sums[k] += values * x_values;
      mirrored += values * factors[k];
    }
    simd::store(out + j, mirrored);
  }
  for (Index k = 0, i = first; k < Count; ++k, ++i) {
    double sum = simd::sum(sums[k]) + rows[k][i] * factors[k];
    for (Index j = vectorised_end; j < i; ++j) {
      sum += rows[k][j] * x[j];
      out[j] += rows[k][j] * factors[k];
    }
    out[i] += sum;
  }
}

}  // namespace

Matrix PackedKernel::copy_block(Indices rows, Indices columns, double scale) const {
  for (const Indices indices : {rows, columns}) {
    for (const Index i : indices) {
      if (i < 0 || i >= size)
        throw std::out_of_range("index " + std::to_string(i) +
                                " is out of range for a kernel matrix of size " +
                                std::to_string(size));
    }
  }
  Matrix out(rows.size(), columns.size());
  for (Index k = 0; k < out.cols(); ++k) {
    for (Index j = 0; j < out.rows(); ++j) out(j, k) = scale * (*this)(rows[j], columns[k]);
  }
  return out;
}

Vector KernelProducts::multiply(const Vector& x) {
  const Index size = kernel_.size;
  std::vector<Index> nonzero_indices, uncached_indices;
  for (Index i = 0; i < size; ++i) {
    if (x[i] != 0) nonzero_indices.push_back(i);
    if (x[i] != 0 && !columns_[i].size()) uncached_indices.push_back(i);
  }
  Vector out = Vector::Zero(size);
  if (std::ssize(nonzero_indices) > size / 6 ||
      cached_count_ + std::ssize(uncached_indices) > size / 4) {
    is_reversed_ = !is_reversed_;
    for (Index count = 0, groups = size / 8; count < groups; ++count) {
      if (count % 64 == 0) check_interrupt();
      add_mirrored_rows<8>(kernel_, 8 * (is_reversed_ ? groups - 1 - count : count), x.data(),
                           out.data());
    }
    for (Index i = size / 8 * 8; i < size; ++i)
      add_mirrored_rows<1>(kernel_, i, x.data(), out.data());
    return out;
  }
  cache_columns(uncached_indices);
  for (const Index i : nonzero_indices) out += x[i] * columns_[i];
  return out;
}

void KernelProducts::cache_columns(const std::vector<Index>& indices) {
  for (const Index j : indices) {
    if (++cached_count_ % 256 == 0) check_interrupt();
    columns_[j].resize(kernel_.size);
    for (Index i = 0; i < kernel_.size; ++i) columns_[j][i] = kernel_(i, j);
  }
}

}  // namespace huberfit
