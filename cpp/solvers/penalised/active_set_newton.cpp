#include "solvers/penalised/active_set_newton.hpp"

#include "base/parallel.hpp"
#include "linalg/cholesky.hpp"
#include "optimize/line_search.hpp"

namespace huberfit {

int ActiveSetNewton::minimise(WorkingSet& set, double tolerance, int max_iterations,
                              Index max_active) {
  hessian_.attach(set);
  // After a change of alpha most KKT violations vanish once the active variables are re-solved.
  is_blocked_ = true;
  bool is_step_inaccurate = false, are_gradients_current = true;
  int steps = 0;
  for (int stalls = 0; steps < max_iterations && stalls < 3; ++steps) {
    check_interrupt();
    if (std::ssize(hessian_.members()) > max_active) break;
    const bool is_active_set_optimal = set.compute_optimality(hessian_.members()) <= tolerance;
    VariableGroup entering;
    if (is_active_set_optimal || !is_blocked_) {
      if (!are_gradients_current) set.update_gradients(set.get_zero_variables());
      are_gradients_current = true;
      entering = select_entering_variables(set, tolerance);
      if (is_active_set_optimal && entering.empty()) break;
    }
    hessian_.refresh(set, is_step_inaccurate);
    const double t = take_step(set, compute_direction(set, entering, tolerance));
    set.update_gradients(hessian_.members());
    are_gradients_current = false;
    is_step_inaccurate = !is_blocked_ && (t < 0.7 || t > 1.5);
    stalls = t > 0 ? 0 : stalls + 1;
    if (stalls) hessian_.rebuild(set);
  }
  if (!are_gradients_current) set.update_gradients(set.get_zero_variables());
  return steps;
}

void ActiveSetNewton::predict_stages(WorkingSet& set) {
  constexpr int kStages = 20;
  if (!hessian_.is_well_determined()) return;
  hessian_.attach(set);
  const VariableGroup& members = hessian_.members();
  const Index size = std::ssize(members);
  Vector step(size);
  for (int stage = 0; stage < kStages && size; ++stage) {
    for (Index k = 0; k < size; ++k) step[k] = members[k]->kkt_residual();
    solve_cholesky(hessian_.lower(), step);
    for (Index k = 0; k < size; ++k) {
      const Variable& v = *members[k];
      if ((v.base_lasso > 0 || v.is_nonnegative) && step[k] / v.coef <= -1) return;
    }
    double change = 0;
    for (Index k = 0; k < size; ++k) {
      Variable& v = *members[k];
      const double previous_lasso = v.lasso;
      set.update_l1_weights(v, set.problem().get_penalty_scale(v.id) * std::abs(v.coef + step[k]));
      change = std::max(change, std::abs(v.lasso - previous_lasso) - 1e-6 * v.base_lasso);
    }
    if (change <= 0) return;
  }
}

// The zero variables with the largest KKT residuals, in decreasing order.
VariableGroup ActiveSetNewton::select_entering_variables(WorkingSet& set, double tolerance) const {
  VariableGroup group = set.get_zero_variables();
  std::erase_if(group, [&](const Variable* v) {
    return set.compute_violation(*v, v->kkt_residual()) <= tolerance;
  });
  std::ranges::stable_sort(group, {},
                           [](const Variable* v) { return -std::abs(v->kkt_residual()); });
  group.resize(std::min(group.size(), 8 + hessian_.members().size() / 2));
  return group;
}

// Returns the Newton step, after adding to the Hessian each candidate whose step has the sign of
// its negative gradient.
Vector ActiveSetNewton::compute_direction(const WorkingSet& set, const VariableGroup& candidates,
                                          double tolerance) {
  const VariableGroup& members = hessian_.members();
  Vector step(members.size() + candidates.size()), row(step.size());
  Index size = 0;
  const auto forward_solve = [&] {
    size = std::ssize(members);
    for (Index k = 0; k < size; ++k) {
      // One variable's rounding error can exceed the decrease available from all the others.
      const double kkt_residual = members[k]->kkt_residual();
      step[k] = std::abs(kkt_residual) > kGradientNoise / 8 ? kkt_residual : 0;
    }
    if (size) solve_lower(hessian_.lower(), step.head(size));
  };
  forward_solve();
  for (Variable* candidate : candidates) {
    if (size > 200) check_interrupt();
    const double diagonal = hessian_.compute_border_row(set, *candidate, row.head(size));
    // Its KKT residual after the members' step; 0 for a duplicate of a member.
    const double reduced_residual = candidate->kkt_residual() - row.head(size).dot(step.head(size));
    const bool has_wrong_sign =
        candidate->has_kink() && reduced_residual * candidate->negative_gradient < 0;
    if (has_wrong_sign || set.compute_violation(*candidate, reduced_residual) <= tolerance / 2)
      continue;
    hessian_.append(*candidate, row.head(size), diagonal);
    step[size++] = reduced_residual / diagonal;
  }
  while (size) {
    solve_upper(hessian_.lower(), step.head(size));
    for (Index k = size - 1; k >= 0; --k) {
      const Variable& v = *members[k];
      if (v.coef == 0 && v.has_kink() && step[k] * v.negative_gradient <= 0) hessian_.remove(k);
    }
    if (std::ssize(members) == size) break;
    forward_solve();
  }
  return step.head(size);
}

// Minimises along `step`, up to the first sign change of a penalised variable. Returns the step
// size.
double ActiveSetNewton::take_step(WorkingSet& set, VectorIn step) {
  const VariableGroup& members = hessian_.members();
  Vector change(set.residuals().size());
  set.multiply(members, step, change);
  LineObjective line{set.loss(), set.tau(), set.residuals(), change, set.problem().weights};
  const auto get_zero_crossing = [&](Index k) {
    const Variable& v = *members[k];
    return v.has_kink() && v.coef * step[k] < 0 ? -v.coef / step[k] : kInfinity;
  };
  double max_step = kInfinity;
  for (Index k = 0; k < step.size(); ++k) {
    const Variable& v = *members[k];
    line.penalty_slope += (v.negative_gradient - v.kkt_residual()) * step[k];
    line.penalty_curvature += v.ridge * step[k] * step[k];
    max_step = std::min(max_step, get_zero_crossing(k));
  }
  const double t = minimise_along_line(line, LineSearchOptions{.max_step = max_step});
  is_blocked_ = t == max_step;
  set.update_residuals(change, t);
  for (Index k = step.size() - 1; k >= 0; --k) {
    Variable& v = *members[k];
    v.coef = get_zero_crossing(k) <= t * (1 + 1e-12) ? 0 : v.coef + t * step[k];
    if (v.coef == 0) hessian_.remove(k);
  }
  return t;
}

}  // namespace huberfit
