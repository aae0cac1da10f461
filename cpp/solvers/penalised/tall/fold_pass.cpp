#include "solvers/penalised/tall/fold_pass.hpp"

#include <array>
#include <numeric>
#include <ranges>

#include "base/parallel.hpp"
#include "design/dense.hpp"
#include "loss/loss.hpp"
#include "stats/median.hpp"

namespace huberfit {

FoldPass::FoldPass(Folds folds, const Vector& y, double tau, int threads)
    : folds_(folds),
      design_(folds.front()->columns.design()),
      y_(y),
      tau_(tau),
      threads_(design_.stored_count() > 500'000 ? threads : 1),
      sample_stride_(y.size() / 500 | 1) {
  Vector weights = Vector::Zero(y.size());
  for (const PenalisedProblem* fold : folds) weights += fold->weights / folds.size();
  gram_ = design_.compute_gram(weights);
  scales_ = (gram_.diagonal().array() > 0).select(gram_.diagonal().cwiseSqrt(), 1.0);
}

std::vector<FoldSums> FoldPass::compute_sums(const Matrix& coefs,
                                             const std::vector<bool>& is_requested,
                                             double max_error) {
  std::vector<FoldSums> sums(folds_.size());
  if (prepare_float_pass(coefs, max_error)) {
    sums = compute_float_sums(coefs);
  } else {
    parallel_for(coefs.cols(), threads_, [&](Index f, int) {
      check_interrupt();
      if (is_requested[f]) sums[f] = compute_exact_sums(f, coefs.col(f));
    });
  }
  const FoldSums& first = sums[std::ranges::find(is_requested, true) - is_requested.begin()];
  unclipped_fraction_ = first.unclipped_fraction, mean_abs_psi_ = first.mean_abs_psi,
  median_abs_residual_ = first.median_abs_residual;
  return sums;
}

// Returns false if the rounding error would exceed `max_error`, even with a new reference fit.
bool FoldPass::prepare_float_pass(const Matrix& coefs, double max_error) {
  constexpr double kRounding = 1e-7;
  if (folds_.size() < 2 || !dynamic_cast<const DenseDesign*>(&design_)) return false;
  if (!(2 * kRounding * folds_[0]->weights.norm() * mean_abs_psi_ < max_error)) return false;
  const auto is_near = [&](VectorIn reference) {
    const auto differences = scales_.asDiagonal() * (coefs.colwise() - reference);
    const double rounding_error = kRounding * differences.colwise().norm().maxCoeff();
    return rounding_error * unclipped_fraction_ < max_error &&
           rounding_error < 1e-4 * median_abs_residual_;
  };
  if (reference_.size() && is_near(reference_)) return true;
  if (!is_near(coefs.col(0))) return false;
  if (!float_design_.size()) make_float_design();
  reference_ = coefs.col(0);
  reference_residuals_ = compute_residuals(reference_).cwiseMin(1e30).cwiseMax(-1e30).cast<float>();
  return true;
}

void FoldPass::make_float_design() {
  const Index rows = design_.rows(), cols = design_.cols(), size = kBatchBlockRows * cols;
  const Eigen::RowVectorXd factors = scales_.cwiseInverse();
  float_design_.resize((rows + kBatchBlockRows - 1) / kBatchBlockRows * size);
  float_design_.tail(size).setZero();
  RowMatrix block(kBatchBlockRows, cols);
  std::array<Index, kBatchBlockRows> indices;
  for (Index first = 0; first < rows; first += kBatchBlockRows) {
    if (first / kBatchBlockRows % 64 == 0) check_interrupt();
    const Index count = std::min(kBatchBlockRows, rows - first);
    std::iota(indices.begin(), indices.end(), first);
    design_.copy_rows(Indices(indices).first(count), block.topRows(count));
    // Only a row of weight 0 can reach the bounds.
    for (Index i = 0; i < count; ++i) {
      float_design_.segment((first + i) * cols, cols) =
          block.row(i).cwiseProduct(factors).cwiseMin(1e15).cwiseMax(-1e15).cast<float>();
    }
  }
}

std::vector<FoldSums> FoldPass::compute_float_sums(const Matrix& coefs) const {
  constexpr Index kParts = 8;  // fixed, so that the sums do not depend on the threads
  const Index cols = design_.cols(), blocks = float_design_.size() / (kBatchBlockRows * cols);
  BatchArray<float> differences = BatchArray<float>::Zero(kFoldBatchSize, cols);
  for (Index f = 0; f < coefs.cols(); ++f) {
    differences.row(f) = (coefs.col(f) - reference_).cwiseProduct(scales_).cast<float>();
  }
  BatchArray<double> sample(kFoldBatchSize, (y_.size() - 1) / sample_stride_ + 1), parts[kParts];
  parallel_for(kParts, threads_, [&](Index k, int) {
    parts[k] = sum_blocks(differences, k * blocks / kParts, (k + 1) * blocks / kParts, sample);
  });
  for (Index k = 1; k < kParts; ++k) parts[0] += parts[k];
  std::vector<FoldSums> sums;
  for (Index f = 0; f < coefs.cols(); ++f) {
    const Vector total = parts[0].row(f);
    sums.push_back({total.head(cols).cwiseProduct(scales_), total[cols], total[cols + 1],
                    estimate_median_abs_residual(f, Vector(sample.row(f)))});
  }
  return sums;
}

// Row f holds fold f's negative gradients on the copy, then Σ w·ψ′ and Σ w·|ψ|.
BatchArray<double> FoldPass::sum_blocks(const BatchArray<float>& differences, Index block,
                                        Index end, BatchArray<double>& sample) const {
  const Index cols = design_.cols();
  BatchArray<float> values(kFoldBatchSize, kBatchBlockRows),
      negative_gradients(kFoldBatchSize, cols);
  BatchArray<float> weights = BatchArray<float>::Zero(kFoldBatchSize, kBatchBlockRows);
  BatchArray<double> totals = BatchArray<double>::Zero(kFoldBatchSize, cols + 2);
  const std::vector<Index> nonzero_columns = find_nonzero_columns(differences);
  const float tau = std::min(tau_, 1e30);
  for (; block < end; ++block) {
    if (block % 64 == 0) check_interrupt();
    const Index first = block * kBatchBlockRows,
                count = std::min(kBatchBlockRows, y_.size() - first);
    const float *const x = &float_design_[first * cols], *residuals = &reference_residuals_[first];
    const float* prefetch_address = x + kBatchBlockRows * cols;
    const auto prefetch = [&] {
      for (Index k = 0; k < cols / 4 + 1; ++k, prefetch_address += 16)
        __builtin_prefetch(prefetch_address, 0, 2);
    };
    multiply_batch(x, cols, 1, nonzero_columns, differences, values, prefetch);
    for (Index k = (first + sample_stride_ - 1) / sample_stride_;
         k * sample_stride_ < first + count; ++k) {
      const Index i = k * sample_stride_ - first;
      sample.col(k) = (residuals[i] - values.col(i)).cast<double>();
    }
    for (Index f = 0; f < std::ssize(folds_); ++f) {
      weights.row(f).head(count) = folds_[f]->weights.segment(first, count).cast<float>();
    }
    float unclipped_fraction[kFoldBatchSize] = {}, mean_abs_psi[kFoldBatchSize] = {};
    for (Index i = 0; i < count; ++i) {
      const float residual = residuals[i], *weight = &weights(0, i);
      float* const value = &values(0, i);
#pragma omp simd
      for (int f = 0; f < kFoldBatchSize; ++f) {
        const float r = residual - value[f], capped = r < tau ? r : tau, w = weight[f];
        const float psi = capped > -tau ? capped : -tau;
        unclipped_fraction[f] += psi == r ? w : 0;
        mean_abs_psi[f] += std::abs(value[f] = w * psi);
      }
    }
    multiply_batch(x, 1, cols, std::views::iota(Index{0}, count), values, negative_gradients,
                   prefetch);
#pragma omp simd
    for (Index k = 0; k < negative_gradients.size(); ++k) totals(k) += negative_gradients(k);
    for (int f = 0; f < kFoldBatchSize; ++f)
      totals(f, cols) += unclipped_fraction[f], totals(f, cols + 1) += mean_abs_psi[f];
  }
  return totals;
}

FoldSums FoldPass::compute_exact_sums(Index fold, VectorIn coef) const {
  const Vector r = compute_residuals(coef);
  Vector scores(r.size()), negative_gradients(coef.size());
  const double unclipped_fraction =
      get_huber_loss().compute_scores(r, folds_[fold]->weights, tau_, scores).curvature;
  design_.multiply_transposed(scores, negative_gradients);
  const Vector sample = r(Eigen::seq(0, r.size() - 1, sample_stride_));
  return {negative_gradients, unclipped_fraction, scores.lpNorm<1>(),
          estimate_median_abs_residual(fold, sample)};
}

Matrix FoldPass::compute_hessian(Index fold, VectorIn coef) const {
  Vector curvature = compute_residuals(coef);
  get_huber_loss().curvature(curvature, tau_, curvature);
  curvature.array() *= folds_[fold]->weights.array();
  return design_.compute_gram(curvature);
}

Vector FoldPass::compute_residuals(VectorIn coef) const {
  Vector r(y_.size());
  design_.multiply(coef, r);
  r = y_ - r;
  return r;
}

double FoldPass::estimate_median_abs_residual(Index fold, VectorIn sampled_residuals) const {
  const Vector weights = folds_[fold]->weights(Eigen::seq(0, y_.size() - 1, sample_stride_));
  const bool is_valid = weights.any() && !sampled_residuals.hasNaN();
  return is_valid ? QuantileSelector().median_abs(sampled_residuals, weights) : 0;
}

}  // namespace huberfit
