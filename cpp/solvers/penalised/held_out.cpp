#include "solvers/penalised/held_out.hpp"

#include "base/parallel.hpp"
#include "design/dense.hpp"
#include "optimize/line_search.hpp"
#include "solvers/penalised/tall/batch_product.hpp"

namespace huberfit {
namespace {

void subtract_predictions(const ColumnCache& columns, const HeldOutFold& fold, Index k,
                          VectorOut out) {
  const PathFit& path = *fold.path;
  Vector scattered;  // sparse columns are added up over all rows
  double shift = 0;
  for (Index entry = path.starts[k]; entry < path.starts[k + 1]; ++entry) {
    const auto& [column, column_offset] = columns[path.columns[entry]];
    const double coef = path.values[entry];
    shift += coef * column_offset;
    if (column.rows) {
      if (!scattered.size()) scattered.setZero(columns.design().rows());
      column.add_to(coef, scattered.data());
    } else {
      for (Index i = 0; i < out.size(); ++i) out[i] -= coef * column.values[fold.rows[i]];
    }
  }
  for (Index i = 0; i < out.size(); ++i) {
    out[i] += shift - (scattered.size() ? scattered[fold.rows[i]] : 0);
  }
}

// Subtracts the residuals' Huber location. May negate all of them.
void centre_held_out_residuals(Vector& residuals, const Vector& weights, const Vector& ones,
                               double tau) {
  const LineObjective line{get_huber_loss(), tau, residuals, ones, weights};
  const LineSums start = line(0);
  if (start.negative_slope < 0) residuals = -residuals;
  const double initial_decrease = std::abs(start.negative_slope);
  const double initial_step = initial_decrease / std::max(start.curvature, weights.sum() / 10);
  residuals.array() -= minimise_along_line(line, initial_decrease, {.initial_step = initial_step});
}

// The held-out rows' entries of `vector`, concatenated; ones if it is empty.
Vector gather_held_out_entries(VectorIn vector, const std::vector<HeldOutFold>& folds) {
  Index size = 0;
  for (const HeldOutFold& fold : folds) size += std::ssize(fold.rows);
  Vector entries(size);
  Index offset = 0;
  for (const HeldOutFold& fold : folds) {
    for (const Index row : fold.rows) entries[offset++] = vector.size() ? vector[row] : 1;
  }
  return entries;
}

// Tall dense data is read once for several alphas, since most of its columns are in their fits.
const DenseDesign* cast_to_tall_dense(const Design& design) {
  return design.rows() >= 20 * design.cols() ? dynamic_cast<const DenseDesign*>(&design) : nullptr;
}

// Writes the fold's residuals at alpha index `first` + k to residuals[k], starting at `offset`.
void compute_residual_batch(const DenseDesign& design, VectorIn y, const HeldOutFold& fold,
                            Index first, std::span<Vector> residuals, Index offset) {
  const Index count = std::ssize(residuals), cols = design.cols();
  std::vector<BatchArray<double>> coefs((count + kFoldBatchSize - 1) / kFoldBatchSize,
                                        BatchArray<double>::Zero(kFoldBatchSize, cols));
  for (Index k = 0; k < count; ++k)
    coefs[k / kFoldBatchSize].row(k % kFoldBatchSize) = fold.path->get_coef(first + k);
  std::vector<std::vector<Index>> nonzero_columns;
  for (const auto& batch_coefs : coefs)
    nonzero_columns.push_back(find_nonzero_columns(batch_coefs));
  RowMatrix block = RowMatrix::Zero(kBatchBlockRows, cols);
  BatchArray<double> fitted(kFoldBatchSize, kBatchBlockRows);
  double responses[kBatchBlockRows];
  for (Index row_begin = 0; row_begin < std::ssize(fold.rows); row_begin += kBatchBlockRows) {
    if (row_begin / kBatchBlockRows % 16 == 0) check_interrupt();
    const Index size = std::min(kBatchBlockRows, std::ssize(fold.rows) - row_begin);
    design.copy_rows({&fold.rows[row_begin], static_cast<std::size_t>(size)}, block.topRows(size));
    for (Index i = 0; i < size; ++i) responses[i] = y[fold.rows[row_begin + i]];
    // Held-out rows are too scattered for the hardware prefetcher.
    Index next = row_begin + size;
    const Index stop =
        design.order() == Order::rows ? std::min(next + size, std::ssize(fold.rows)) : 0;
    const auto prefetch = [&] {
      const Index features = cols - design.has_intercept();
      for (int row_count = 0; row_count < 2 && next < stop; ++row_count, ++next) {
        const double* row = design.values() + fold.rows[next] * features;
        for (Index j = 0; j < features + 7; j += 8) __builtin_prefetch(row + j, 0, 2);
      }
    };
    for (Index k = 0; k < count; ++k) {
      if (k % kFoldBatchSize == 0)
        multiply_batch(block.data(), cols, 1, nonzero_columns[k / kFoldBatchSize],
                       coefs[k / kFoldBatchSize], fitted, prefetch);
      double* const out = residuals[k].data() + offset + row_begin;
      for (Index i = 0; i < size; ++i) out[i] = responses[i] - fitted(k % kFoldBatchSize, i);
    }
  }
}

}  // namespace

Vector compute_held_out_residuals(const ColumnCache& columns, VectorIn y,
                                  const std::vector<HeldOutFold>& folds, Index k) {
  Vector residuals = gather_held_out_entries(y, folds);
  const DenseDesign* tall = cast_to_tall_dense(columns.design());
  Index offset = 0;
  for (const HeldOutFold& fold : folds) {
    if (tall) {
      compute_residual_batch(*tall, y, fold, k, {&residuals, 1}, offset);
    } else {
      subtract_predictions(columns, fold, k, residuals.segment(offset, fold.rows.size()));
    }
    offset += std::ssize(fold.rows);
  }
  return residuals;
}

Matrix compute_held_out_losses(const ColumnCache& columns, VectorIn y, Weights weights,
                               const std::vector<HeldOutFold>& folds, HeldOutScore score,
                               int threads) {
  const Vector counts = gather_held_out_entries(weights, folds);
  const Vector ones = Vector::Ones(score.centre ? counts.size() : 0);
  Matrix losses(folds.front().path->optimality.size(), folds.size());
  std::vector<Index> starts{0};
  for (const HeldOutFold& fold : folds) starts.push_back(starts.back() + std::ssize(fold.rows));
  const auto record_losses = [&](Index k, Vector& residuals) {
    check_interrupt();
    const double tau = score.tau / score.unit;
    residuals = (residuals / score.unit).cwiseMin(1e300).cwiseMax(-1e300);
    if (score.centre) centre_held_out_residuals(residuals, counts, ones, tau);
    residuals = residuals.cwiseAbs().cwiseMin(score.cap / score.unit);
    for (Index f = 0; f < losses.cols(); ++f) {
      const auto fold_weights = counts.segment(starts[f], folds[f].rows.size());
      losses(k, f) = get_huber_loss().sum_values(residuals.segment(starts[f], fold_weights.size()),
                                                 fold_weights, tau) /
                     fold_weights.sum();
    }
  };
  const DenseDesign* tall = cast_to_tall_dense(columns.design());
  if (!tall) {
    parallel_for(losses.rows(), threads, [&](Index k, int) {
      Vector residuals = compute_held_out_residuals(columns, y, folds, k);
      record_losses(k, residuals);
    });
    return losses;
  }
  // The batch's residuals take up to a third as much memory as X.
  const Index size = kFoldBatchSize * std::clamp<Index>(tall->cols() / (3 * kFoldBatchSize), 1, 4);
  std::vector<Vector> batch(std::min(size, losses.rows()));
  for (Vector& residuals : batch) residuals.resize(counts.size());
  for (Index first = 0; first < losses.rows(); first += size) {
    batch.resize(std::min(size, losses.rows() - first));
    parallel_for(losses.cols(), threads, [&](Index f, int) {
      compute_residual_batch(*tall, y, folds[f], first, batch, starts[f]);
    });
    parallel_for(batch.size(), threads, [&](Index k, int) { record_losses(first + k, batch[k]); });
  }
  return losses;
}

}  // namespace huberfit
