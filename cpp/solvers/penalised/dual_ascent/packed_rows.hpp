// The inner loop of dual ascent, on a copy of the active and nearly active columns.
//
// The copy's columns are multiplied by √step_size_j = 1/√(ridge_j + κ_j), so that a coefficient is
// one soft threshold of one stored number.
#pragma once

#include <memory>
#include <vector>

#include "base/random.hpp"
#include "solvers/penalised/dual_ascent/dual_ascent.hpp"

namespace huberfit {

struct PrimalDualPoint {
  Vector duals;  // a
  Vector sums;   // u
  Vector coef;   // β
};

class PackedRows {
 public:
  // Borrows both.
  PackedRows(const DualAscentProblem& problem, const DualAscentTargets& targets);

  // Columns of step size 0 are omitted and fixed at zero. The intercept's step size is chosen here.
  void pack(const PrimalDualPoint& point, VectorIn step_sizes);
  void unpack(PrimalDualPoint& point) const;  // all but the sums
  Index stored_count() const { return stored_; }

  struct Progress {
    double dual_residual;  // root mean square of ψ(r) − a, before each row's step
    double duals;          // root mean square of a
  };

  // One step for every row, in a new random order.
  Progress sweep();

 private:
  struct alignas(64) Row {
    Index start, end;
    double y, lower, upper, weight, dual;
    double dual_curvature;  // 1 + w·Σ step_size·x²
  };
  struct Slot {
    Index column;
    double root_step_size;
  };
  struct ProximalCentre {
    Index slot;
    double proximal_weight, coef;  // κ·step_size and β̄/√step_size
  };

  void pack_columns(const PrimalDualPoint& point, VectorIn step_sizes);
  void pack_rows(VectorIn duals);
  void add_slot(const PrimalDualPoint& point, Index slot, Index column, double step_size);
  void update_proximal_centres();
  template <int Width>
  Progress update_rows();
  double get_scaled_coef(Index slot) const;

  const DualAscentProblem& problem_;
  const DualAscentTargets& targets_;
  // Values per slot in state_: √step_size·(u + κ·β̄), then √step_size·lasso if there is an ℓ1 term.
  int width_;
  std::vector<double> state_;
  std::vector<Slot> slots_;  // the padding's, the intercept's, and then the columns'
  std::vector<std::int32_t> slot_of_;
  std::vector<ProximalCentre> proximal_centres_;
  std::vector<Row> rows_;
  std::vector<std::int32_t> order_;
  std::unique_ptr<std::int32_t[]> offsets_;  // into state_
  std::unique_ptr<double[]> values_;
  Index stored_ = 0;
  RandomStream random_{0, 0};
};

}  // namespace huberfit
