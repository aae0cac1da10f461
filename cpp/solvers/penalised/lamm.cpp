// Each step minimises the penalty plus an isotropic quadratic, gradientᵀΔ + φ‖Δ‖²/2, with φ raised
// until that quadratic lies above the loss at the new point.
#include "solvers/penalised/lamm.hpp"

#include "base/parallel.hpp"
#include "optimize/line_search.hpp"

namespace huberfit {
namespace {

// Writes to `step` the minimiser of the majoriser at φ, minus the current coefficients.
void compute_majoriser_step(const VariableGroup& variables, const BlockPenalty& penalty, double phi,
                            Vector& step) {
  for (Index k = 0; k < step.size(); ++k)
    step[k] = phi * variables[k]->coef + variables[k]->negative_gradient;
  const Vector curvature = Vector::Constant(step.size(), phi);
  for (Index b = 0; b < penalty.blocks.size(); ++b) {
    const Indices block = penalty.blocks[b];
    penalty.apply_proximal_operator(block, curvature.head(block.size()),
                                    step.segment(block.front(), block.size()));
  }
  for (Index k = 0; k < step.size(); ++k) step[k] -= variables[k]->coef;
}

// An upper bound on the loss minus its tangent at `change`: an upper Riemann sum of the derivative,
// which avoids the cancellation in a difference of values.
double bound_linearisation_error(const WorkingSet& set, const Vector& change) {
  const LineObjective line{set.loss(), set.tau(), set.residuals(), change, set.problem().weights};
  return set.scores().dot(change) - (line(0.5).negative_slope + line(1).negative_slope) / 2;
}

}  // namespace

int solve_lamm(WorkingSet& set, double tolerance, int max_iterations) {
  constexpr double kInflation = 2, kDeflation = 0.9;
  const VariableGroup variables = set.get_all_variables();
  const BlockPenalty penalty = set.make_block_penalty();
  const Index size = std::ssize(variables), rows = set.residuals().size();
  // `velocity` is the last difference between accepted points, and `fitted_velocity` = Z·velocity.
  Vector step(size), velocity = Vector::Zero(size), change(rows),
                     fitted_velocity = Vector::Zero(rows);
  double phi = 1, momentum = 0;
  int steps = 0, steps_since_restart = 0;
  for (; steps < max_iterations && set.compute_optimality() > tolerance; ++steps) {
    check_interrupt();
    // The curvature along a unit step is at most `size`, so any larger φ majorises.
    for (phi *= kDeflation;; phi *= kInflation) {
      compute_majoriser_step(variables, penalty, phi, step);
      set.multiply(variables, step, change);
      if (phi > size || bound_linearisation_error(set, change) <= phi / 2 * step.squaredNorm())
        break;
    }
    velocity = momentum * velocity + step;
    fitted_velocity = momentum * fitted_velocity + change;
    // Momentum restarts when the step opposes it.
    const bool restart = step.dot(velocity) < 0 || steps + 1 == max_iterations;
    momentum = restart ? 0 : steps_since_restart / (steps_since_restart + 3.0);
    steps_since_restart = restart ? 0 : steps_since_restart + 1;
    for (Index k = 0; k < size; ++k) {
      Variable& v = *variables[k];
      v.coef = (v.coef + step[k]) + momentum * velocity[k];
    }
    change += momentum * fitted_velocity;
    set.update_residuals(change, 1);
    set.update_gradients(variables);
  }
  return steps;
}

}  // namespace huberfit
