// A low-rank approximation of the kernel matrix, used for an initial fit and as a preconditioner.
#pragma once

#include "solvers/kernel/system.hpp"

namespace huberfit {

// K ≈ F·Fᵀ + diag(remainder), where F is a randomly pivoted partial Cholesky factor (Chen, Epperly,
// Tropp and Webber, 2025).
class KernelSketch {
 public:
  KernelSketch(PackedKernel kernel, bool intercept);

  // Adds columns while they save more products with K than they cost. From one call to the next,
  // the ridges may change only by a common factor.
  void set_ridges(const Vector& ridges);

  // An estimate of the condition number of the preconditioned K + diag(ridges).
  double condition() const { return condition_; }

  Vector multiply(const Vector& x) const;

  // Solves `equations` with the approximation in place of K. The result's fitted values are 0.
  KernelPoint solve(const StepEquations& equations);

 private:
  void add_columns(Index count);
  void update_factor(const RowFlags& unclipped);

  PackedKernel kernel_;
  bool has_intercept_;
  Matrix columns_;  // ones if there is an intercept, then F
  Index column_count_, last_block_start_;
  Vector diagonal_remainder_, ridges_;
  double condition_ = kInfinity;
  Vector row_weights_;  // 1/(ridge + remainder) on the unclipped rows, else 0
  Matrix gram_, lower_;
};

}  // namespace huberfit
