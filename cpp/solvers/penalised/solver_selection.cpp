#include "solvers/penalised/solver_selection.hpp"

#include "solvers/penalised/coordinate_descent.hpp"
#include "solvers/penalised/lamm.hpp"

namespace huberfit {

// The automatic method uses active-set Newton while its factor is small relative to the active
// columns. Beyond that it uses dual Newton for a ridge on dense columns, and otherwise coordinate
// methods until they have cost as much as the factorisation would. Groups use block descent.
int WorkingSetSolver::minimise(WorkingSet& set, PathMethod method, double tolerance,
                               int max_iterations) {
  is_factored_ = false;
  if (method == PathMethod::lamm) return solve_lamm(set, tolerance, max_iterations);
  if (method == PathMethod::coordinate_descent || set.has_groups()) {
    return solve_coordinate_descent(set, tolerance, max_iterations);
  }
  constexpr double kMinFactorLimit = 150, kMaxFactorSize = 8000, kMaxSparseFactorSize = 400;
  constexpr double kMaxDualRows = 3000;
  int iterations = 0;
  const auto remaining_iterations = [&] { return max_iterations - iterations; };
  const auto is_optimal = [&] { return set.compute_optimality() <= tolerance; };

  double active_count = 0, stored_count = 0;
  for (const Variable& variable : set.variables()) {
    if (variable.coef == 0 && variable.has_kink()) continue;
    active_count += 1;
    stored_count += variable.column.size;
  }
  const double rows = set.residuals().size();
  const double column_size = active_count > 0 ? stored_count / active_count : rows;
  const bool is_sparse = 4 * column_size < rows;
  const double max_active = is_descent_slow_
                                ? kMaxFactorSize
                                : std::clamp(3 * column_size, kMinFactorLimit,
                                             is_sparse ? kMaxSparseFactorSize : kMaxFactorSize);
  is_factored_ = active_count <= max_active;
  if (is_factored_) iterations += newton_.minimise(set, tolerance, max_iterations, max_active);
  if (is_optimal()) return iterations;
  is_factored_ = false;

  const bool has_ridge = set.problem().penalty.ridge * set.alpha() > 0;
  if (has_ridge && 2 * column_size > rows && rows <= kMaxDualRows) {
    iterations += dual_newton_.minimise(set, tolerance, std::min(remaining_iterations(), 500));
    if (is_optimal()) return iterations;
  }

  const bool can_factor = !is_descent_slow_ && active_count <= kMaxFactorSize;
  const double max_sweeps =
      can_factor ? 100 + active_count * active_count / (10 * column_size) : kInfinity;
  if (is_sparse && !is_descent_slow_ && DualAscentAdapter::is_applicable(set)) {
    iterations += minimise_sparse(set, tolerance, 2 * max_sweeps, remaining_iterations());
  }
  iterations += solve_coordinate_descent(set, tolerance,
                                         std::min<double>(max_sweeps, remaining_iterations()));
  if (!can_factor || is_optimal() || remaining_iterations() <= 0) return iterations;
  is_descent_slow_ = true;
  return iterations + minimise(set, method, tolerance, remaining_iterations());
}

// Coordinate descent has the lower setup cost; dual ascent is less sensitive to conditioning.
int WorkingSetSolver::minimise_sparse(WorkingSet& set, double tolerance, double max_sweeps,
                                      int max_iterations) {
  constexpr int kTrialSweeps = 25;
  int iterations = 0;
  if (!prefers_dual_ascent) {
    iterations = solve_coordinate_descent(set, tolerance, std::min(kTrialSweeps, max_iterations));
    if (set.compute_optimality() <= 10 * tolerance || iterations >= max_iterations)
      return iterations;
  }
  const int sweeps = dual_ascent_.minimise(
      set, tolerance, std::min<double>(max_sweeps, max_iterations - iterations));
  prefers_dual_ascent = sweeps > kTrialSweeps;
  return iterations + sweeps;
}

}  // namespace huberfit
