#include "design/dense.hpp"

#include "base/parallel.hpp"
#include "base/simd.hpp"
#include "design/centre.hpp"
#include "design/narrow.hpp"

namespace huberfit {
namespace {

// A line is a contiguous row or column. Both products, in both orders, are one of two kernels on a
// group of lines: dot each with a vector, or add a combination of them to a vector. The lines of a
// group are `stride` apart, because several read streams double the memory bandwidth of one.
template <Order Storage, int Count>
class LineGroup {
 public:
  LineGroup(const double* values, Index length, const double* centre, Index first, Index stride)
      : centre_(centre), first_(first), stride_(stride) {
    for (int k = 0; k < Count; ++k) {
      lines_[k] = values + get_line_index(k) * length;
      if (Storage == Order::columns) line_centres_[k] = centre[get_line_index(k)];
    }
  }

  // out[line] += Σ_i x(line, i)·v[i]
  void dot(Index i, Index end, const double* v, double* out) const {
    simd::Pack even[Count] = {}, odd[Count] = {};
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      for (int k = 0; k < Count; ++k) {
        even[k] += load_pack(k, i) * simd::load(v + i);
        odd[k] += load_pack(k, i + kLanes) * simd::load(v + i + kLanes);
      }
    }
    if (i + kLanes <= end) {
      for (int k = 0; k < Count; ++k) even[k] += load_pack(k, i) * simd::load(v + i);
      i += kLanes;
    }
    double sums[Count];
    for (int k = 0; k < Count; ++k) sums[k] = simd::sum(even[k] + odd[k]);
    for (int remainder = 0; remainder < kLanes - 1 && i < end; ++remainder, ++i) {
      for (int k = 0; k < Count; ++k) sums[k] += get_entry(k, i) * v[i];
    }
    for (int k = 0; k < Count; ++k) out[get_line_index(k)] += sums[k];
  }

  // out[i] += Σ_line x(line, i)·v[line]
  void add_combination(Index i, Index end, const double* v, double* out) const {
    double factors[Count];
    for (int k = 0; k < Count; ++k) factors[k] = v[get_line_index(k)];
    for (; i + kLanes <= end; i += kLanes) {
      simd::Pack sum = load_pack(0, i) * factors[0];
      for (int k = 1; k < Count; ++k) sum += load_pack(k, i) * factors[k];
      simd::store(out + i, simd::load(out + i) + sum);
    }
    for (int remainder = 0; remainder < kLanes - 1 && i < end; ++remainder, ++i) {
      double sum = get_entry(0, i) * factors[0];
      for (int k = 1; k < Count; ++k) sum += get_entry(k, i) * factors[k];
      out[i] += sum;
    }
  }

 private:
  Index get_line_index(int k) const { return first_ + k * stride_; }
  simd::Pack load_pack(int k, Index i) const {
    const simd::Pack raw = simd::load(lines_[k] + i);
    return Storage == Order::rows ? raw - simd::load(centre_ + i) : raw - line_centres_[k];
  }
  double get_entry(int k, Index i) const {
    return lines_[k][i] - (Storage == Order::rows ? centre_[i] : line_centres_[k]);
  }

  const double* centre_;
  Index first_, stride_;
  const double* lines_[Count];
  double line_centres_[Count] = {};
};

// out += X·v, or Xᵀ·v if `Transposed`. Xᵀ·v runs from the last rows to the first: solvers alternate
// the two products, and so each starts on the rows that the other has left in cache.
template <Order Storage, bool Transposed>
[[gnu::flatten]] void add_product(const double* values, Index rows, Index features,
                                  const double* centre, const double* v, double* out) {
  constexpr bool by_rows = Storage == Order::rows;
  constexpr Index kRowBlockSize = 8192;  // keeps the block's segment of v or out in cache
  const Index block_count = (rows + kRowBlockSize - 1) / kRowBlockSize;
  for (Index count = 0; count < block_count; ++count) {
    const Index row_begin = kRowBlockSize * (Transposed ? block_count - 1 - count : count);
    const Index row_end = std::min(row_begin + kRowBlockSize, rows);
    const auto process_group = [&]<int Count>(Index first, Index stride) {
      const LineGroup<Storage, Count> group(values, by_rows ? features : rows, centre, first,
                                            stride);
      const Index begin = by_rows ? 0 : row_begin, end = by_rows ? features : row_end;
      by_rows != Transposed ? group.dot(begin, end, v, out)
                            : group.add_combination(begin, end, v, out);
    };
    const Index first = by_rows ? row_begin : 0, lines = by_rows ? row_end - row_begin : features;
    const Index stride = lines / 4;
    for (Index k = 0; k < stride; ++k) process_group.template operator()<4>(first + k, stride);
    if (lines & 2) process_group.template operator()<2>(first + 4 * stride, 1);
    if (lines & 1) process_group.template operator()<1>(first + lines - 1, 1);
  }
}

}  // namespace

DenseDesign::DenseDesign(const double* values, Index rows, Index features, Order order,
                         bool intercept, Weights weights)
    : Design(rows, features, intercept), values_(values), order_(order) {
  if (!intercept) return;
  const CentreSample sample(rows, weights);
  for (Index j = 0; j < features; ++j) centre_[j + 1] = sample([&](Index i) { return at(i, j); });
}

bool DenseDesign::has_narrow_rows() const {
  return order_ == Order::rows && features() > 0 && features() <= kMaxNarrowFeatures;
}

void DenseDesign::multiply(VectorIn coef, VectorOut out) const {
  const double constant = intercept_ ? coef[0] : 0.0;
  const double *centre = centre_.data() + intercept_, *slopes = coef.data() + intercept_;
  if (has_narrow_rows()) {
    return dispatch_narrow_rows(values_, rows_, features(), centre,
                                [&](auto rows) { rows.multiply(slopes, constant, out.data()); });
  }
  out.setConstant(constant);
  if (order_ == Order::rows) {
    add_product<Order::rows, false>(values_, rows_, features(), centre, slopes, out.data());
  } else {
    add_product<Order::columns, false>(values_, rows_, features(), centre, slopes, out.data());
  }
}

void DenseDesign::multiply_transposed(VectorIn v, VectorOut out) const {
  out.setZero();
  if (intercept_) out[0] = v.sum();
  const double* centre = centre_.data() + intercept_;
  double* slopes = out.data() + intercept_;
  if (has_narrow_rows()) {
    dispatch_narrow_rows(values_, rows_, features(), centre,
                         [&](auto rows) { rows.multiply_transposed(v.data(), slopes); });
  } else if (order_ == Order::rows) {
    add_product<Order::rows, true>(values_, rows_, features(), centre, v.data(), slopes);
  } else {
    add_product<Order::columns, true>(values_, rows_, features(), centre, v.data(), slopes);
  }
}

void DenseDesign::copy_rows(Indices indices, RowMatrixOut out) const {
  const Index count = std::ssize(indices), width = features(), stride = out.outerStride();
  const double* centre = centre_.data() + intercept_;
  double* __restrict slopes = out.data() + intercept_;
  if (intercept_) out.col(0).head(count).setOnes();
  if (order_ == Order::rows) {
    for (Index k = 0; k < count; ++k) {
      const double* row = values_ + indices[k] * width;
      for (Index j = 0; j < width; ++j) slopes[k * stride + j] = row[j] - centre[j];
    }
  } else {
    for (Index j = 0; j < width; ++j) {
      const double* column = values_ + j * rows_;
      // Callers read ascending rows, over more columns than the hardware prefetcher tracks.
      for (Index k = 0; k < count; k += 8) {
        __builtin_prefetch(column + std::min(indices[k] + count, rows_ - 1), 0, 2);
      }
      for (Index k = 0; k < count; ++k) slopes[k * stride + j] = column[indices[k]] - centre[j];
    }
  }
}

void DenseDesign::copy_column(Index j, VectorOut out) const {
  if (j < intercept_) {
    out.setOnes();
    return;
  }
  const bool by_rows = order_ == Order::rows;
  const double* first = values_ + (j - intercept_) * (by_rows ? 1 : rows_);
  const Index step = features();
  const double centre = centre_[j];
  if (!by_rows) {
    out = Eigen::ArrayXd::Map(first, rows_) - centre;
    return;
  }
  for (Index i = 0; i < rows_; ++i) out[i] = first[i * step] - centre;
}

OffsetColumn DenseDesign::column_view(Index j, ColumnStorage& storage) const {
  if (j < intercept_ || order_ == Order::rows) return Design::column_view(j, storage);
  return borrow_or_copy_column(j, {values_ + (j - intercept_) * rows_, nullptr, rows_}, storage);
}

// One pass in memory order.
ColumnMoments DenseDesign::column_moments(VectorIn weights) const {
  if (order_ == Order::columns) return Design::column_moments(weights);
  ColumnMoments moments = initialise_moments(weights);
  double *first = moments.first.data() + intercept_, *second = moments.second.data() + intercept_;
  const double* const centre = centre_.data() + intercept_;
  const Index width = features();
  for (Index i = 0; i < rows_; ++i) {
    if (i % 256 == 0) check_interrupt();
    const double *row = values_ + i * width, weight = weights[i];
#pragma omp simd
    for (Index j = 0; j < width; ++j) {
      const double x = row[j] - centre[j];
      first[j] += weight * x;
      second[j] += weight * x * x;
    }
  }
  return moments;
}

}  // namespace huberfit
