// An elastic net on many sparse columns, by coordinate ascent on its dual: one variable per row.
//
// The loss is Huber's with its own clipping points in each row, ψ_i(r) = clamp(r, lower_i,
// upper_i), which covers regression and, for labels y = ±1, the modified Huber loss. Its conjugate
// is a quadratic on a box, so a row's dual a_i has a closed-form step, and the coefficients follow:
//
//   β_j = S(u_j + κ_j·β̄_j, lasso_j)/(ridge_j + κ_j),  where u = Xᵀ·(w∘a).
//
// With κ = 0 that is prox-SDCA (Shalev-Shwartz and Zhang), which needs a strong ridge. Where the
// ridge is weak or absent, as for the intercept, κ weights a proximal term centred at β̄, the value
// of β after the last sweep. Fixed points are unchanged.
#pragma once

#include "design/sparse.hpp"

namespace huberfit {

// Σ w·ρ(y − Xβ)/Σw + Σ (lasso_j·|β_j| + ridge_j·β_j²/2). Immutable.
struct DualAscentProblem {
  // Borrows the design, which must be stored by rows. The penalties have one value per column.
  DualAscentProblem(const SparseDesign& design, Weights weights, Vector lasso, Vector ridge);

  CompressedMatrix matrix() const;  // with the design's centres subtracted
  bool has_lasso() const { return min_l1_weight < kInfinity; }

  const SparseDesign& design;
  Vector weights;  // sum to 1
  Vector lasso, ridge;
  Vector squares;        // Σ w·x² of each column
  double min_l1_weight;  // the smallest positive ℓ1 weight of a standardised column

 private:
  Vector centred_;
};

struct DualAscentTargets {
  Vector y, lower, upper;  // y must be of order 1
};

// A warm start; empty and 0 for a cold start.
struct DualAscentState {
  Vector coef;                // of the design's centred columns
  double dual_curvature = 0;  // the mean of w·Σ x²/(ridge + κ) over the rows, which sets κ
};

struct DualAscentFit : DualAscentState {
  // Recomputed from `coef` alone: as in solve_path() if there is an ℓ1 term, and otherwise as in
  // RegressionProblem.
  double optimality = kInfinity;
  int sweeps = 0;
};

DualAscentFit solve_dual_ascent(const DualAscentProblem& problem, const DualAscentTargets& targets,
                                double tolerance, int max_sweeps,
                                const DualAscentState& start = {});

}  // namespace huberfit
