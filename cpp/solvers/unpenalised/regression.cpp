// A fit has up to three stages. Each runs only if the previous one did not converge.
//
// 1. Anderson-accelerated steps (XᵀX)⁻¹Xᵀψ/mean(ψ′), with τ updated after each. They need no new
// Gram matrix, and usually converge when there are many rows per column.
// 2. IRLS (irls.cpp), if options.reweight is set or the loss is not convex.
// 3. Newton's method at a fixed τ, inside a fixed-point search for a rule's τ or a continuation to
// a small fixed τ. It converges for every convex loss.
#include "solvers/unpenalised/regression.hpp"

#include <utility>

#include "optimize/fixed_point.hpp"
#include "solvers/unpenalised/screening.hpp"
#include "solvers/unpenalised/workspace.hpp"
#include "stats/response_scaling.hpp"

namespace huberfit {
namespace {

// The initial fit is least squares on responses clipped at this multiple of their robust scale.
constexpr double kInitialClipMultiple = 6;

// The factor by which τ decreases in each continuation stage.
constexpr double kContinuationRatio = 10;

constexpr double kMaxScaledResponse = 1e300;

}  // namespace

void RegressionSolver::Workspace::standardise_response(VectorIn y) {
  const Vector& weights = iterate.problem->weights;
  offset = iterate.problem->design.has_intercept() ? selector.median(y, weights) : 0;
  iterate.y = y.array() - offset;
  if (weights.size()) iterate.y = (weights.array() > 0).select(iterate.y, 0.0);

  const NonzeroMad mad = compute_nonzero_mad(iterate.y, weights, selector);
  is_mostly_tied = mad.has_zero_mad;
  robust_scale = mad.value > 0 ? mad.value : 1;
  if (is_mostly_tied && !threshold.rule) robust_scale = std::min(robust_scale, threshold.tau);
  const double max_deviation = iterate.y.cwiseAbs().maxCoeff();
  const double tau = threshold.rule
                         ? (*threshold.rule)(iterate.y, weights, 2 * robust_scale, selector)
                         : std::min(threshold.tau, max_deviation);
  // A power of two scales without rounding.
  response_scale =
      std::ldexp(1.0, std::clamp(std::ilogb(std::max(robust_scale, tau)), -1000, 1000));
  iterate.y =
      (iterate.y * (1 / response_scale)).cwiseMin(kMaxScaledResponse).cwiseMax(-kMaxScaledResponse);
  is_y_modified = weights.size() || max_deviation / response_scale >= kMaxScaledResponse;
  robust_scale =
      std::max(kInitialClipMultiple * robust_scale, tau) / response_scale / kInitialClipMultiple;
  threshold.tau /= response_scale;
}

void RegressionSolver::Workspace::initialise_coef(VectorIn start) {
  const RegressionProblem& problem = *iterate.problem;
  const Design& design = problem.design;
  iterate.tau = 0;
  if (start.size()) {
    iterate.coef = start;
    if (design.has_intercept()) iterate.coef[0] -= offset;
    iterate.coef /= response_scale;
    iterate.update_residuals();
    return;
  }
  iterate.coef.setZero(design.cols());
  iterate.residuals = iterate.y;
  if (problem.matrix_free) return;
  const Loss* loss = std::exchange(iterate.loss, &get_huber_loss());
  const Index rows = problem.weights.size() ? (problem.weights.array() > 0).count() : design.rows();
  const bool interpolates = !problem.ridge.size() && rows == problem.whitening.basis.cols();
  iterate.evaluate_gradient(interpolates ? kInfinity : kInitialClipMultiple * robust_scale);
  iterate.apply_step(iterate.negative_gradient, 1 / std::max(iterate.mean_curvature, 0.5));
  if ((interpolates || threshold.tau == kInfinity) && problem.whitening.condition > 100) {
    // One step of iterative refinement, whose gain the optimality residual is too coarse to detect.
    iterate.evaluate_gradient(kInfinity);
    iterate.apply_step(iterate.negative_gradient);
  }
  iterate.loss = loss;
  iterate.tau = 0;
  ++fit.iterations;
}

// Evaluates at `target_tau`, or at a larger τ if too few rows are unclipped for a useful step.
void RegressionSolver::Workspace::evaluate_at_target_tau() {
  target_tau = compute_target_tau();
  const bool convex = iterate.loss->convex();
  iterate.update_scores(
      std::max(target_tau, (convex ? kMinReliableTau : kMinRelativeTau) * compute_fit_scale()));
  if (convex && !threshold.rule && iterate.mean_curvature < 0.1) {
    const double larger_tau = selector.median_abs(iterate.residuals, iterate.problem->weights) / 4;
    if (larger_tau > iterate.tau) iterate.update_scores(larger_tau);
  }
  iterate.update_gradient();
}

bool RegressionSolver::Workspace::run_accelerated_steps() {
  anderson.reset();
  double best_norm = kInfinity, reference_norm = kInfinity;
  for (int stalled_steps = 0; !is_optimal(); ++fit.iterations) {
    const double gradient_norm = iterate.negative_gradient.norm();
    // A non-convex fit that stalls returns to its start, so that it reaches the same local minimum
    // as IRLS.
    if (iterate.loss->convex() ? gradient_norm < best_norm : best_norm == kInfinity)
      best_norm = gradient_norm, best_coef = iterate.coef;
    if (gradient_norm < 0.4 * reference_norm) reference_norm = gradient_norm, stalled_steps = 0;
    const bool is_limited_by_tau = iterate.tau != target_tau && iterate.compute_optimality() < 1e-2;
    if (++stalled_steps > 4 || is_limited_by_tau || !(iterate.mean_curvature > 0.01) ||
        !has_iterations_left()) {
      if (best_norm == kInfinity || iterate.coef == best_coef) return false;
      iterate.coef = best_coef;
      iterate.update_residuals();
      evaluate_at_target_tau();
      return false;
    }
    anderson.record_iterate(anderson.last_step(), iterate.negative_gradient);
    iterate.apply_step(anderson.compute_step(1 / iterate.mean_curvature));
    evaluate_at_target_tau();
  }
  return true;
}

// Minimises at a fixed τ, with a looser tolerance while `target_tau` is far from `tau`.
bool RegressionSolver::Workspace::minimise_at_tau(double tau) {
  for (iterate.evaluate_gradient(tau);; iterate.evaluate_gradient(tau)) {
    const double optimality = iterate.compute_optimality();
    if (optimality <= std::max(options.tolerance, 1e-3)) {
      target_tau = compute_target_tau();
      const double tau_error = std::min(std::abs(target_tau / tau - 1), 1.0);
      const bool near_rounding = tau < kMinReliableTau * compute_fit_scale();
      // The next step would change the fit by about τ·optimality/mean_curvature.
      const double inexact_tolerance =
          std::min(1e-3 * tau_error * tau_error, 0.03 * iterate.mean_curvature);
      if (optimality <= options.tolerance || (!near_rounding && optimality <= inexact_tolerance))
        return true;
    }
    if (!has_iterations_left()) return false;
    ++fit.iterations;
    newton.take_step(iterate);
  }
}

bool RegressionSolver::Workspace::run_newton() {
  FixedPointSearch fixed_point;
  double tau = iterate.tau, ratio = kContinuationRatio;
  for (int trial = 0; trial < 1000; ++trial) {
    const int previous_iterations = fit.iterations;
    if (!minimise_at_tau(tau)) return false;
    const double min_tau = kMinRelativeTau * compute_fit_scale();
    if (target_tau < tau && tau <= 2 * min_tau) return true;
    const double tau_tolerance =
        threshold.rule ? options.tolerance * tau + 8 * kEpsilon * iterate.compute_term_magnitude()
                       : 0;
    if (target_tau == tau || std::abs(target_tau - tau) <= tau_tolerance) return true;

    // If a stage needed no step, the solution is locally linear in τ, so the ratio is squared.
    ratio = trial > 0 && fit.iterations == previous_iterations ? ratio * ratio : kContinuationRatio;
    const double final_tau = std::max(target_tau, min_tau);
    const double next_tau = threshold.rule
                                ? std::max(fixed_point.propose_tau(tau, target_tau), min_tau)
                                : std::max(final_tau, tau / ratio);
    if (next_tau == tau) return true;
    if (!threshold.rule && next_tau > final_tau &&
        solve_with_screening(iterate, final_tau, options, fit.iterations)) {
      tau = final_tau;
    } else {
      newton.predict_minimum(iterate, tau = next_tau);
    }
  }
  return false;
}

void RegressionSolver::Workspace::write_result(VectorIn y, bool converged) {
  const bool has_zero_scale =
      threshold.rule && target_tau < 2 * kMinRelativeTau * compute_fit_scale();
  fit.converged = converged;
  fit.optimality = iterate.compute_optimality();
  fit.tau = has_zero_scale ? 0 : response_scale * (threshold.rule ? iterate.tau : threshold.tau);
  // If the fit equals the tied response value, any non-zero coefficients are rounding error.
  if (has_zero_scale && is_mostly_tied && iterate.compute_term_magnitude() < kMinReliableTau)
    iterate.coef.setZero(), iterate.residuals = iterate.y;
  fit.coef = response_scale * iterate.coef;
  if (iterate.problem->design.has_intercept()) fit.coef[0] += offset;

  fit.residuals.swap(iterate.residuals);
  fit.residuals *= response_scale;
  if (!is_y_modified) return;
  for (Index i = 0; i < y.size(); ++i) {
    if (iterate.y[i] == 0) fit.residuals[i] += y[i] - offset;
    if (std::abs(iterate.y[i]) == kMaxScaledResponse) fit.residuals[i] = y[i];
  }
}

RegressionSolver::RegressionSolver() : workspace_(std::make_unique<Workspace>()) {}
RegressionSolver::~RegressionSolver() = default;
RegressionSolver::RegressionSolver(RegressionSolver&&) noexcept = default;

RegressionFit& RegressionSolver::solve(const RegressionProblem& problem, VectorIn y,
                                       const Loss& loss, Threshold threshold,
                                       const RegressionOptions& options, VectorIn start) {
  Workspace& workspace = *workspace_;
  Iterate& iterate = workspace.iterate;
  iterate.problem = &problem, iterate.loss = &loss;
  workspace.threshold = threshold, workspace.options = options;
  // Least squares reaches rounding error in one more step at most.
  if (threshold.tau == kInfinity) workspace.options.tolerance = std::min(options.tolerance, 1e-13);
  workspace.fit.iterations = 0;
  workspace.newton.reset();

  workspace.standardise_response(y);
  workspace.initialise_coef(start);
  workspace.evaluate_at_target_tau();
  const bool has_enough_rows = loss.convex() || problem.design.rows() >= 20 * problem.design.cols();
  const bool can_accelerate = !options.reweight && !problem.matrix_free && has_enough_rows;
  workspace.write_result(y, (can_accelerate && workspace.run_accelerated_steps()) ||
                                ((options.reweight || !loss.convex()) && workspace.run_irls()) ||
                                (loss.convex() && workspace.run_newton()));

  return workspace.fit;
}

}  // namespace huberfit
