#include "design/column_view.hpp"

#include <algorithm>

#include "base/simd.hpp"

namespace huberfit {
namespace {

// Dense columns are processed four at a time, which shares each load or store of the other vector.
bool has_four_dense_columns(std::span<const ColumnView> columns, Index k) {
  return k + 4 <= std::ssize(columns) && !columns[k].rows && !columns[k + 1].rows &&
         !columns[k + 2].rows && !columns[k + 3].rows;
}

void dot_four_columns(const ColumnView* x, const double* v, double* out) {
  const Index n = x->size, vectorised_size = n - n % (2 * kLanes);
  simd::Pack sums[4][2] = {};
  for (Index i = 0; i < vectorised_size; i += 2 * kLanes) {
    for (int half = 0; half < 2; ++half) {
      const Index offset = i + half * kLanes;
      const simd::Pack shared = simd::load(v + offset);
      for (int k = 0; k < 4; ++k) sums[k][half] += simd::load(x[k].values + offset) * shared;
    }
  }
  double totals[4];
  for (int k = 0; k < 4; ++k) totals[k] = simd::sum(sums[k][0] + sums[k][1]);
  for (Index i = vectorised_size; i < n; ++i) {
    for (int k = 0; k < 4; ++k) totals[k] += x[k].values[i] * v[i];
  }
  std::copy_n(totals, 4, out);
}

void add_four_columns(const ColumnView* x, const double* factors, double* v) {
  const double *a = x[0].values, *b = x[1].values, *c = x[2].values, *d = x[3].values;
  const double fa = factors[0], fb = factors[1], fc = factors[2], fd = factors[3];
  const Index n = x->size;
#pragma omp simd
  for (Index i = 0; i < n; ++i) v[i] = v[i] + fa * a[i] + fb * b[i] + fc * c[i] + fd * d[i];
}

}  // namespace

double ColumnView::find_stored_value(Index row) const {
  const std::int32_t* match = std::lower_bound(rows, rows + size, row);
  return match != rows + size && *match == row ? values[match - rows] : 0;
}

double ColumnView::dot(const double* v) const {
  if (!rows) return Vector::Map(values, size).dot(Vector::Map(v, size));
  double even = 0, odd = 0;
  Index k = 0;
  for (; k + 1 < size; k += 2) {
    even += values[k] * v[rows[k]];
    odd += values[k + 1] * v[rows[k + 1]];
  }
  return even + odd + (k < size ? values[k] * v[rows[k]] : 0);
}

void ColumnView::add_to(double factor, double* v) const {
  if (rows) {
    for (Index k = 0; k < size; ++k) v[rows[k]] += factor * values[k];
    return;
  }
  Vector::Map(v, size) += factor * Vector::Map(values, size);
}

void ColumnView::add_to(double factor, const double* weights, double* v) const {
  if (rows) {
    for (Index k = 0; k < size; ++k) v[rows[k]] += factor * weights[rows[k]] * values[k];
    return;
  }
  Vector::Map(v, size) +=
      factor * Vector::Map(weights, size).cwiseProduct(Vector::Map(values, size));
}

ColumnView::Moments ColumnView::compute_moments(const double* weights) const {
  double first = 0, second = 0;
  if (rows) {
    for (Index k = 0; k < size; ++k) {
      first += weights[rows[k]] * values[k];
      second += weights[rows[k]] * values[k] * values[k];
    }
    return {first, second};
  }
#pragma omp simd reduction(+ : first, second)
  for (Index i = 0; i < size; ++i) {
    first += weights[i] * values[i];
    second += weights[i] * values[i] * values[i];
  }
  return {first, second};
}

void dot_columns(std::span<const ColumnView> columns, const double* v, double* out) {
  for (Index k = 0; k < std::ssize(columns);) {
    if (has_four_dense_columns(columns, k)) {
      dot_four_columns(&columns[k], v, out + k);
      k += 4;
    } else {
      out[k] = columns[k].dot(v);
      ++k;
    }
  }
}

void add_columns(std::span<const ColumnView> columns, const double* factors, double* v) {
  for (Index k = 0; k < std::ssize(columns);) {
    if (has_four_dense_columns(columns, k)) {
      add_four_columns(&columns[k], factors + k, v);
      k += 4;
    } else {
      columns[k].add_to(factors[k], v);
      ++k;
    }
  }
}

}  // namespace huberfit
