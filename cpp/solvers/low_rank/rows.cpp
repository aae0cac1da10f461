#include "solvers/low_rank/rows.hpp"

#include <stdexcept>

#include "base/parallel.hpp"
#include "base/simd.hpp"

namespace huberfit {
namespace {

// The number of responses stored contiguously and multiplied by each sparse entry at once.
constexpr Index kResponseStrip = 2 * kLanes;

// Pads `strip` with copies of the last response.
void load_strip(const Matrix& matrix, Index row, Index first_response, double* strip) {
  for (Index k = 0; k < kResponseStrip; ++k)
    strip[k] = matrix(row, std::min(first_response + k, matrix.cols() - 1));
}

// The dense products read X in place: with few responses, Eigen's packing would take as long as the
// arithmetic. Partial tiles are padded with copies of the last response or column.
constexpr Index kResponseTile = 4, kColumnTile = 3, kColumnBlock = 16;

void multiply_dense_rows(const DenseDesign& x, Index first, const Matrix& coef, Matrix& fitted) {
  const Index rows = fitted.rows(), tiled = rows / (2 * kLanes) * (2 * kLanes), stride = x.rows();
  fitted.setZero();
  for (Index first_column = 0; first_column < x.cols(); first_column += kColumnBlock) {
    const Index width = std::min(kColumnBlock, x.cols() - first_column);
    const double* values = x.values() + first + first_column * stride;
    for (Index first_response = 0; first_response < coef.cols(); first_response += kResponseTile) {
      const double* slopes[kResponseTile];
      double* out[kResponseTile];
      for (Index k = 0; k < kResponseTile; ++k) {
        slopes[k] = &coef(first_column, std::min(first_response + k, coef.cols() - 1));
        out[k] = &fitted(0, std::min(first_response + k, coef.cols() - 1));
      }
      for (Index i = 0; i < tiled; i += 2 * kLanes) {
        simd::Pack tile[2 * kResponseTile];
#pragma GCC unroll 8
        for (Index t = 0; t < 2 * kResponseTile; ++t)
          tile[t] = simd::load(out[t / 2] + i + t % 2 * kLanes);
        for (Index j = 0; j < width; ++j) {
#pragma GCC unroll 8
          for (Index t = 0; t < 2 * kResponseTile; ++t) {
            tile[t] += simd::load(values + j * stride + i + t % 2 * kLanes) * slopes[t / 2][j];
          }
        }
#pragma GCC unroll 8
        for (Index t = 0; t < 2 * kResponseTile; ++t)
          simd::store(out[t / 2] + i + t % 2 * kLanes, tile[t]);
      }
    }
  }
  for (Index i = tiled; i < rows; ++i) {
    for (Index k = 0; k < coef.cols(); ++k) {
      double sum = 0;
      for (Index j = 0; j < x.cols(); ++j) sum += x.values()[first + i + j * stride] * coef(j, k);
      fitted(i, k) = sum;
    }
  }
}

// totals[k·kColumnTile + j] = columns[j]·scores[k]
void compute_tile_dots(const double* const* columns, const double* const* scores, Index rows,
                       double* totals) {
  constexpr Index kTile = kColumnTile * kResponseTile;
  simd::Pack tile[kTile] = {};
  Index i = 0;
  for (; i + kLanes <= rows; i += kLanes) {
#pragma GCC unroll 12
    for (Index t = 0; t < kTile; ++t) {
      tile[t] += simd::load(columns[t % kColumnTile] + i) * simd::load(scores[t / kColumnTile] + i);
    }
  }
#pragma GCC unroll 12
  for (Index t = 0; t < kTile; ++t) totals[t] = simd::sum(tile[t]);
  for (; i < rows; ++i) {
    for (Index t = 0; t < kTile; ++t)
      totals[t] += columns[t % kColumnTile][i] * scores[t / kColumnTile][i];
  }
}

void multiply_dense_rows_transposed(const DenseDesign& x, Index first, const Matrix& scores,
                                    Matrix& sums) {
  const double *columns[kColumnTile], *responses[kResponseTile];
  double totals[kColumnTile * kResponseTile];
  for (Index first_column = 0; first_column < x.cols(); first_column += kColumnTile) {
    const Index width = std::min(kColumnTile, x.cols() - first_column);
    for (Index j = 0; j < kColumnTile; ++j) {
      columns[j] = x.values() + first + (first_column + std::min(j, width - 1)) * x.rows();
    }
    for (Index first_response = 0; first_response < scores.cols();
         first_response += kResponseTile) {
      const Index count = std::min(kResponseTile, scores.cols() - first_response);
      for (Index k = 0; k < kResponseTile; ++k)
        responses[k] = &scores(0, first_response + std::min(k, count - 1));
      compute_tile_dots(columns, responses, scores.rows(), totals);
      for (Index k = 0; k < count; ++k) {
        for (Index j = 0; j < width; ++j)
          sums(first_column + j, first_response + k) = totals[k * kColumnTile + j];
      }
    }
  }
}

}  // namespace

RowBlocks::RowBlocks(const Design& x, Vector means, Index responses)
    : dense_(dynamic_cast<const DenseDesign*>(&x)),
      sparse_(dynamic_cast<const SparseDesign*>(&x)),
      means_(std::move(means)) {
  const bool is_supported = sparse_ ? sparse_->matrix().order == Order::rows
                                    : dense_ && dense_->order() == Order::columns;
  if (!is_supported || x.has_intercept())
    throw std::invalid_argument("X must be column-major or CSR, with has_intercept=False");
  // A sparse block must be large enough to amortise repacking the coefficients.
  block_rows_ = std::max<Index>(sparse_ ? 4 * x.cols() : 512 / (responses + x.cols()) * 16, 256);
}

void RowBlocks::multiply(Index first, const Matrix& coef, Matrix& fitted) const {
  if (dense_) return multiply_dense_rows(*dense_, first, coef, fitted);
  const CompressedMatrix& x = sparse_->matrix();
  Matrix strip(kResponseStrip, coef.rows());
  for (Index first_response = 0; first_response < coef.cols(); first_response += kResponseStrip) {
    check_interrupt();
    const Index width = std::min(kResponseStrip, coef.cols() - first_response);
    for (Index j = 0; j < coef.rows(); ++j) load_strip(coef, j, first_response, &strip(0, j));
    for (Index k = 0; k < width; ++k) strip(k, 0) -= coef.col(first_response + k).dot(means_);
    for (Index i = 0; i < fitted.rows(); ++i) {
      simd::Pack low = {}, high = {};
      for (Index entry = x.starts[first + i]; entry < x.starts[first + i + 1]; ++entry) {
        low += x.values[entry] * simd::load(&strip(0, x.indices[entry]));
        high += x.values[entry] * simd::load(&strip(kLanes, x.indices[entry]));
      }
      double row[kResponseStrip];
      simd::store(row, low);
      simd::store(row + kLanes, high);
      for (Index k = 0; k < width; ++k) fitted(i, first_response + k) = row[k];
    }
  }
}

void RowBlocks::multiply_transposed(Index first, const Matrix& scores, Matrix& sums) const {
  if (dense_) return multiply_dense_rows_transposed(*dense_, first, scores, sums);
  const CompressedMatrix x = sparse_->matrix();
  Matrix strip;
  for (Index first_response = 0; first_response < scores.cols(); first_response += kResponseStrip) {
    check_interrupt();
    const Index width = std::min(kResponseStrip, scores.cols() - first_response);
    strip.setZero(kResponseStrip, sums.rows());
    double* const totals = strip.data();
    for (Index i = 0; i < scores.rows(); ++i) {
      double row[kResponseStrip];
      load_strip(scores, i, first_response, row);
      const simd::Pack low = simd::load(row), high = simd::load(row + kLanes);
      for (Index entry = x.starts[first + i], end = x.starts[first + i + 1]; entry < end; ++entry) {
        double* const total = totals + kResponseStrip * x.indices[entry];
        const double value = x.values[entry];
        simd::store(total, simd::load(total) + value * low);
        simd::store(total + kLanes, simd::load(total + kLanes) + value * high);
      }
    }
    for (Index j = 0; j < sums.rows(); ++j) {
      for (Index k = 0; k < width; ++k)
        sums(j, first_response + k) = strip(k, j) - means_[j] * strip(k, 0);
    }
  }
}

}  // namespace huberfit
