// The penalty at one alpha: Σ_blocks ‖lasso∘β‖₂ + Σ_j ridge_j·β_j²/2, with optional bounds β_j ≥ 0.
// A block of one coefficient is an ordinary ℓ1 term.
#pragma once

#include "penalty/partition.hpp"

namespace huberfit {

struct BlockPenalty {
  Vector lasso, ridge;      // within a block, the lasso weights are all 0, all ∞, or all positive
  Partition blocks;         // of all the coefficients
  Index first_nonnegative;  // the coefficients from this index on are bounded below by 0

  // The sum of the norms at `end` minus that at `start`, without cancellation.
  double compute_norm_change(VectorIn start, VectorIn end) const;

  // As compute_kkt_residual(), for every coefficient.
  Vector compute_kkt_residuals(VectorIn coef, VectorIn negative_gradient) const;

  // The proximal operator. Replaces `values`, one per member of `block`, by the β that minimises
  // Σ curvature·β²/2 − valuesᵀβ + the block's penalty.
  void apply_proximal_operator(Indices block, VectorIn curvature, VectorOut values) const;

  // Returns `coef` after a Newton step on a quadratic loss plus the penalty. The step moves only
  // `active`, for which `hessian` is the loss's, and ends where a coefficient reaches a kink at 0.
  Vector take_newton_step(VectorIn coef, VectorIn negative_gradient, Indices active,
                          const Matrix& hessian) const;
};

}  // namespace huberfit
