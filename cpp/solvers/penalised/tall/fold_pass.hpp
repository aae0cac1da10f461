// One pass over X that evaluates the gradient of Huber's loss for several folds.
//
// Several folds of a dense X read a copy in single precision, half its size. That copy only ever
// multiplies the fits' differences from a reference fit, whose residuals are exact, so a strong
// signal loses no precision.
#pragma once

#include "solvers/penalised/problem.hpp"
#include "solvers/penalised/tall/batch_product.hpp"

namespace huberfit {

// At most kFoldBatchSize, all on the same columns.
using Folds = std::span<const PenalisedProblem* const>;

struct FoldSums {
  Vector negative_gradients;   // Xᵀ·(w∘ψ)
  double unclipped_fraction;   // Σ w·ψ′
  double mean_abs_psi;         // Σ w·|ψ|
  double median_abs_residual;  // the median |r| of a sample of the rows
};

class FoldPass {
 public:
  // Borrows the folds' problems and y.
  FoldPass(Folds folds, const Vector& y, double tau, int threads);

  // The mean of x·xᵀ over the rows of all the folds.
  const Matrix& gram() const { return gram_; }

  // Column f of `coefs` is fold f's fit. The sums of fold f are unspecified unless is_requested[f].
  // A standardised column's gradient has an error of at most `max_error`.
  std::vector<FoldSums> compute_sums(const Matrix& coefs, const std::vector<bool>& is_requested,
                                     double max_error);
  FoldSums compute_exact_sums(Index fold, VectorIn coef) const;

  // Xᵀ·diag(w·ψ′)·X
  Matrix compute_hessian(Index fold, VectorIn coef) const;

 private:
  bool prepare_float_pass(const Matrix& coefs, double max_error);
  void make_float_design();
  std::vector<FoldSums> compute_float_sums(const Matrix& coefs) const;
  BatchArray<double> sum_blocks(const BatchArray<float>& differences, Index first, Index end,
                                BatchArray<double>& sample) const;
  Vector compute_residuals(VectorIn coef) const;
  double estimate_median_abs_residual(Index fold, VectorIn sampled_residuals) const;

  Folds folds_;
  const Design& design_;
  const Vector& y_;
  double tau_;
  int threads_;
  Index sample_stride_;  // between sampled rows
  Matrix gram_;
  Vector scales_;  // the columns' root mean squares, by which the copy is divided

  Eigen::VectorXf float_design_;  // by rows, padded with zeros to full blocks
  Vector reference_;
  Eigen::VectorXf reference_residuals_;
  // From the first requested fold of the last pass.
  double unclipped_fraction_ = 1, mean_abs_psi_ = 1, median_abs_residual_ = 1;
};

}  // namespace huberfit
