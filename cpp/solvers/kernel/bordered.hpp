// Exact Newton steps that reuse one Cholesky factor while few rows cross τ.
#pragma once

#include "solvers/kernel/system.hpp"

namespace huberfit {

// The factor L of K + diag(ridges) on the rows that were unclipped at construction. It is bordered
// by a column for each row added to or removed from that set since, and one for the intercept.
class BorderedFactor {
 public:
  // Throws NotPositiveDefiniteError.
  BorderedFactor(PackedKernel kernel, Vector ridges, bool intercept, RowFlags unclipped);

  // The number of rows in which `unclipped` differs from the factored set.
  Index count_changed_rows(const RowFlags& unclipped) const;

  // Leaves the result's fitted values at 0.
  KernelPoint solve(const StepEquations& equations);

 private:
  static constexpr Index kInterceptKey = -1;  // other keys are row indices

  // L⁻¹·v for each key: v is all ones for the intercept, a unit vector for a factored row, and K's
  // column for any other row. The second function caches the results.
  Matrix compute_border_columns(const std::vector<Index>& keys) const;
  Matrix get_border_columns(const std::vector<Index>& keys);

  PackedKernel kernel_;
  Vector ridges_;
  bool has_intercept_;
  RowFlags is_factored_;
  std::vector<Index> factored_rows_;
  Matrix lower_;
  std::vector<Vector> border_cache_;  // indexed by key + 1
};

}  // namespace huberfit
