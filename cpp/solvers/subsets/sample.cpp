#include "solvers/subsets/sample.hpp"

#include <algorithm>
#include <numeric>

#include "base/parallel.hpp"
#include "base/simd.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/products.hpp"
#include "stats/median.hpp"

namespace huberfit {
namespace {

constexpr Index kSampleBlockRows = 256;  // rows that stay in the first-level cache together
constexpr double kLeverageLimit = 300;   // downweighting limit, in MADs of a column
// Values are clipped to these bounds, which keep every sum of squares finite.
constexpr double kMaxSampleResponse = 1e60, kMaxSampleCoordinate = 1e30;

// sums[a][b] = Σ w·left[a]·right[b] over rows [begin, end), with all nine sums in registers.
void compute_moment_tile(const double* w, const double* const* left, const double* const* right,
                         Index begin, Index end, double sums[3][3]) {
  simd::Pack partial[3][3] = {};
  Index i = begin;
  for (; i + kLanes <= end; i += kLanes) {
    simd::Pack weighted[3];
    for (int b = 0; b < 3; ++b) weighted[b] = simd::load(w + i) * simd::load(right[b] + i);
    for (int a = 0; a < 3; ++a) {
      for (int b = 0; b < 3; ++b) partial[a][b] += simd::load(left[a] + i) * weighted[b];
    }
  }
#pragma GCC unroll 9
  for (int k = 0; k < 9; ++k) {
    double sum = 0;
    for (int lane = 0; lane < kLanes; ++lane) sum += partial[k / 3][k % 3][lane];
    sums[k / 3][k % 3] = sum;
  }
  for (; i < end; ++i) {
    for (int k = 0; k < 9; ++k) sums[k / 3][k % 3] += w[i] * right[k % 3][i] * left[k / 3][i];
  }
}

// Calls visit(first row, block) for consecutive blocks of the design's rows.
template <class Visitor>
void for_each_design_block(const Design& design, Visitor visit) {
  RowMatrix block(std::min(kSampleBlockRows, design.rows()), design.cols());
  std::vector<Index> indices;
  for (Index begin = 0; begin < design.rows(); begin += kSampleBlockRows) {
    indices.resize(std::min(kSampleBlockRows, design.rows() - begin));
    std::iota(indices.begin(), indices.end(), begin);
    design.copy_rows(indices, block.topRows(std::ssize(indices)));
    visit(begin, block.topRows(std::ssize(indices)));
    check_interrupt();
  }
}

// 1/(median non-zero |deviation|) of each column over up to 63 rows, or 0 for a constant column.
Vector compute_inverse_mads(const Design& design) {
  std::vector<Index> indices(std::min<Index>(design.rows(), 63));
  for (Index k = 0; k < std::ssize(indices); ++k)
    indices[k] = k * design.rows() / std::ssize(indices);
  RowMatrix rows(indices.size(), design.cols());
  design.copy_rows(indices, rows);
  Vector inverse = Vector::Zero(design.cols()), deviations(rows.rows());
  QuantileSelector selector;
  for (Index j = 0; j < design.cols(); ++j) {
    Index count = 0;
    for (const double x : rows.col(j)) {
      if (std::abs(x) > 0) deviations[count++] = x;
    }
    if (count) inverse[j] = 1 / selector.median_abs(deviations.head(count));
  }
  return inverse;
}

// Lowers `weights` so that no row contributes more to the Gram matrix than it would at
// kLeverageLimit.
Vector downweight_leverage_points(const Design& design, Vector weights) {
  const Vector inverse = compute_inverse_mads(design);
  for_each_design_block(design, [&](Index begin, const auto& block) {
    for (Index k = 0; k < block.rows(); ++k) {
      const double distance = block.row(k).cwiseAbs().cwiseProduct(inverse.transpose()).maxCoeff();
      if (!(distance > kLeverageLimit)) continue;
      if (std::isinf(distance)) design.require_finite();
      if (!weights.size()) weights.setOnes(design.rows());
      weights[begin + k] *= (kLeverageLimit / distance) * (kLeverageLimit / distance);
    }
  });
  return weights;
}

Vector compute_cumulative_sum(Vector values) {
  std::partial_sum(values.begin(), values.end(), values.begin());
  return values;
}

Index find_quantile_index(const Vector& cumulative, double fraction) {
  const double *first = cumulative.data(), *last = first + cumulative.size() - 1;
  return std::upper_bound(first, last, fraction * *last) - first;
}

}  // namespace

void SearchRows::compute_residuals(VectorIn coef, Vector& out) const {
  constexpr int kRegisters = 4;
  out.resize(size());
  Index i = 0;
  for (; i + kRegisters * kLanes <= size(); i += kRegisters * kLanes) {
    simd::Pack sums[kRegisters];
    for (int k = 0; k < kRegisters; ++k) sums[k] = simd::load(&y[i + k * kLanes]);
    for (Index j = 0; j < cols(); ++j) {
      for (int k = 0; k < kRegisters; ++k) sums[k] -= coef[j] * simd::load(&z(i + k * kLanes, j));
    }
    for (int k = 0; k < kRegisters; ++k) simd::store(&out[i + k * kLanes], sums[k]);
  }
  for (; i < size(); ++i) out[i] = y[i] - z.row(i).dot(coef);
}

void SearchRows::compute_moments(VectorIn w, VectorIn r, Matrix& out) const {
  const Index width = cols() + 1;
  const auto column = [&](Index j) { return j < cols() ? z.col(j).data() : r.data(); };
  out.setZero(width, width);
  for (Index begin = 0; begin < size(); begin += kSampleBlockRows) {
    if (width > 100 || begin % (16 * kSampleBlockRows) == 15 * kSampleBlockRows) check_interrupt();
    const Index end = std::min(begin + kSampleBlockRows, size());
    for (Index j = 0; j < width; j += 3) {
      const double* const right[] = {column(j), column(j + 1), column(j + 2)};
      for (Index i = j; i < width; i += 3) {
        const double* const left[] = {column(i), column(i + 1), column(i + 2)};
        double sums[3][3];
        compute_moment_tile(w.data(), left, right, begin, end, sums);
        for (int k = 0; k < 9; ++k) {
          if (i + k / 3 < width && j + k % 3 < width)
            out(i + k / 3, j + k % 3) += sums[k / 3][k % 3];
        }
      }
    }
  }
}

void factor_with_ridge(MatrixOut gram, double total_weight) {
  gram.diagonal().array() = gram.diagonal().array() * (1 + 1e-12) + 1e-13 * total_weight;
  if (!factor_cholesky(gram))
    gram = Matrix::Identity(gram.rows(), gram.cols()) * kMaxSampleResponse;
}

void solve_least_squares_step(Matrix& moments, double total_weight, Vector& step) {
  const Index p = moments.rows() - 1;
  step = moments.row(p).head(p);
  factor_with_ridge(moments.topLeftCorner(p, p), total_weight);
  solve_cholesky(moments.topLeftCorner(p, p), step);
}

Sample::Sample(const Design& design, VectorIn response, Vector counts) {
  weights = std::move(counts);
  y = response.cwiseMin(kMaxSampleResponse).cwiseMax(-kMaxSampleResponse);
  whitening_weights_ = downweight_leverage_points(design, weights);
  whitening_ = compute_whitening(design, whitening_weights_, Vector());
  z.resize(design.rows(), whitening_.basis.cols());
  Vector leverage = Vector::Zero(size());
  for_each_design_block(design, [&](Index begin, const auto& block) {
    auto target = z.middleRows(begin, block.rows());
    compute_cross_product(block.transpose(), whitening_.basis, target);
    for (Index j = 0; j < cols(); ++j) {
      double *const x = target.col(j).data(), *const sums = &leverage[begin];
      for (Index i = 0; i < block.rows(); ++i) {
        x[i] = std::abs(x[i]) < kMaxSampleCoordinate ? x[i]
                                                     : std::copysign(kMaxSampleCoordinate, x[i]);
        sums[i] += x[i] * x[i];
      }
    }
  });
  if (whitening_weights_.size()) leverage.array() *= whitening_weights_.array();
  cumulative_leverage_ = compute_cumulative_sum(std::move(leverage));
  cumulative_weight_ = compute_cumulative_sum(weights);
}

Index Sample::find_row_at_quantile(double fraction) const {
  if (weights.size()) return find_quantile_index(cumulative_weight_, fraction);
  return std::min(static_cast<Index>(fraction * size()), size() - 1);
}

Index Sample::draw_row_by_leverage(RandomStream& random) const {
  return find_quantile_index(cumulative_leverage_, random.draw_uniform());
}

SearchRows Sample::draw_subsample(Index count, RandomStream& random) const {
  std::vector<Index> indices(count);
  for (Index k = 0; k < count; ++k)
    indices[k] = find_row_at_quantile((k + random.draw_uniform()) / count);
  return {z(indices, Eigen::all), y(indices), Vector()};
}

}  // namespace huberfit
