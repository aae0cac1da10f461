#include "solvers/penalised/proximal_newton.hpp"

#include "optimize/line_search.hpp"

namespace huberfit {
namespace {

// Moves the set towards `target`, and returns the step size, in [0, 1].
double move_towards(WorkingSet& set, const VariableGroup& variables, const BlockPenalty& penalty,
                    const Vector& target) {
  const Vector origin = set.get_coefficients(), step = target - origin;
  Vector change(set.residuals().size());
  set.multiply(variables, step, change);
  LineObjective line{set.loss(), set.tau(), set.residuals(), change, set.problem().weights};
  // The chord of the norms lies above them.
  line.penalty_slope =
      penalty.compute_norm_change(origin, target) + penalty.ridge.dot(origin.cwiseProduct(step));
  line.penalty_curvature = penalty.ridge.dot(step.cwiseAbs2());
  // Only the full step keeps the model's zeros, so it is taken whenever it provably descends.
  const double t = line(0.5).negative_slope + line(1).negative_slope > 0
                       ? 1
                       : minimise_along_line(line, LineSearchOptions{.max_step = 1});
  for (Index k = 0; k < step.size(); ++k) variables[k]->coef += t * step[k];
  set.update_residuals(change, t);
  set.update_gradients(variables);
  return t;
}

}  // namespace

int solve_proximal_newton(WorkingSet& set, double tolerance, int max_iterations, double damping,
                          const ModelSolver& solve) {
  const VariableGroup variables = set.get_all_variables();
  const BlockPenalty penalty = set.make_block_penalty();
  Vector curvature(set.residuals().size()), majorising(curvature.size());
  int steps = 0;
  for (double error; (error = set.compute_optimality()) > tolerance && steps < max_iterations;) {
    set.loss().curvature(set.residuals(), set.tau(), curvature);
    set.loss().weight(set.residuals(), set.tau(), majorising);
    curvature = set.problem().weights.cwiseProduct(curvature + damping * (majorising - curvature));
    Vector target = set.get_coefficients();
    const double model_tolerance = std::max(std::min(error, 1.0) / 30, tolerance / 2);
    steps += solve(curvature, model_tolerance, max_iterations - steps, target);
    const double t = move_towards(set, variables, penalty, target);
    if (t == 0 && damping == 1) break;
    damping = t == 1 ? damping / 8 : std::clamp(damping * 16, 1e-6, 1.0);
  }
  return steps;
}

}  // namespace huberfit
