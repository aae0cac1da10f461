// Iteratively reweighted least squares (IRLS): each step solves the weighted least-squares problem
// with row weights ψ(r)/r, and a threshold rule then updates τ from the new residuals.
#include <cmath>

#include "solvers/unpenalised/workspace.hpp"

namespace huberfit {

// Damping 1 replaces each ψ′(r) in the Hessian by ψ(r)/r, so the step is (XᵀWX)⁻¹Xᵀψ for the IRLS
// weights W.
void Newton::take_irls_step(Iterate& iterate) {
  find_direction(iterate, 1);
  iterate.apply_step(direction_);
}

// For a convex loss, returns false when progress is slow, so that Newton's method can finish.
bool RegressionSolver::Workspace::run_irls() {
  constexpr int kMaxConvexSteps = 200, kUndampedSteps = 100;
  const bool convex = iterate.loss->convex();
  for (int step = 0; !is_optimal(); ++step, ++fit.iterations) {
    if (!has_iterations_left()) return false;
    if (convex && (step == kMaxConvexSteps ||
                   (iterate.tau != target_tau && iterate.compute_optimality() < 1e-2)))
      return false;
    if (iterate.compute_optimality() <= options.tolerance) {
      if (target_tau < kMinRelativeTau * compute_fit_scale()) return true;
      if (std::abs(target_tau - iterate.tau) <= options.tolerance * iterate.tau) return true;
    }
    const double last_tau = iterate.tau;
    newton.take_irls_step(iterate);
    evaluate_at_target_tau();
    // A τ that has not converged by now is oscillating, so its updates are damped.
    if (!convex && threshold.rule && step > kUndampedSteps)
      iterate.evaluate_gradient(0.75 * last_tau + 0.25 * iterate.tau);
  }
  return true;
}

}  // namespace huberfit
