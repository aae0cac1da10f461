// The sandwich covariance of orthonormal contrasts, for independent rows or independent blocks.
#pragma once

#include "batch/model.hpp"

namespace huberfit {

// Ω = Σ k_b·g_b·g_bᵀ, where g_b = Σ ψ_i·Q_i over the rows of block b and Q holds the directions.
// The factor k_b makes each term's trace unbiased under equal variances; without blocks it is HC2's
// 1/(1 − h). A block that the model interpolates has no residual, and counts with unit variance.
class SandwichEstimator {
 public:
  // `span` is PatternModel::compute_transposed_span(); `groups` is RowPattern::group_by_block().
  SandwichEstimator(const Matrix& directions, const Matrix& span,
                    std::vector<std::vector<Index>> groups);

  // `psi` has unit residual variance, so that Ω is near the identity under equal variances.
  Matrix compute_covariance(const Matrix& directions, VectorIn psi) const;

  // Satterthwaite's degrees of freedom of trace(Ω), for normal errors of equal variance (Bell and
  // McCaffrey, 2002).
  double df() const { return df_; }
  Index block_count() const { return root_corrections_.size(); }

 private:
  std::vector<std::vector<Index>> groups_;
  Vector root_corrections_;  // √k for each block, or for each row without blocks
  Matrix interpolated_covariance_;
  double df_;
};

}  // namespace huberfit
