#include "solvers/kernel/solver.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/parallel.hpp"
#include "linalg/conjugate_gradient.hpp"
#include "optimize/continuation.hpp"
#include "optimize/line_search.hpp"
#include "stats/median.hpp"

namespace huberfit {
namespace {

constexpr Index kMinSketchedRows = 400;
constexpr double kMaxCheapFactorCost = 10;  // in products with K; a cheaper factor is always used

double clip_score(double residual, double tau) { return std::min(std::max(residual, -tau), tau); }

Index count_unclipped(const RowFlags& unclipped) {
  return std::count(unclipped.begin(), unclipped.end(), 1);
}

}  // namespace

KernelSolver::KernelSolver(PackedKernel kernel, Vector y, Vector weights, bool intercept)
    : kernel_(kernel),
      products_(kernel),
      y_(std::move(y)),
      weights_(std::move(weights)),
      ridges_(kernel.size),
      norms_(kernel.size),
      has_intercept_(intercept),
      iterate_(kernel.size) {
  for (Index i = 0; i < kernel.size; ++i) norms_[i] = std::sqrt(std::abs(kernel(i, i)));
  if (kernel.size >= kMinSketchedRows) sketch_.emplace(kernel, intercept);
}

KernelSolution KernelSolver::solve(double alpha, double tau, double tolerance, int max_iterations) {
  newton_iterations_ = 0;
  if (alpha_) {
    set_parameters(alpha, tau);
  } else {
    initialise_by_continuation(alpha, tau);
  }
  const bool converged = run_newton(tolerance, max_iterations);
  return {iterate_.dual, iterate_.fitted, iterate_.intercept, newton_iterations_, converged};
}

// Continuation from a larger τ, with the bounds τ/ridge on the dual coefficients held fixed (Madsen
// and Nielsen, 1993). These stages use the sketch, if there is one.
void KernelSolver::initialise_by_continuation(double alpha, double tau) {
  constexpr double kRatio = 4;
  constexpr int kMaxStages = 20;
  const double median_abs_response = QuantileSelector().median_abs(y_, weights_);
  int stages = std::min<int>(
      make_continuation_schedule(median_abs_response, 3 * tau, kRatio).size(), kMaxStages);
  is_using_sketch_ = sketch_.has_value();
  try {
    set_parameters(alpha * std::pow(kRatio, stages), tau * std::pow(kRatio, stages));
    for (; stages > 0; --stages) {
      run_newton(0.1, 10);
      const double previous_tau = tau_,
                   cost =
                       estimate_factor_cost(expand_loss(iterate_.fitted, previous_tau).unclipped);
      if (is_using_sketch_ && cost < kMaxCheapFactorCost && sketch_->condition() > 2)
        switch_to_exact_kernel();
      // The first step at the smaller τ keeps the previous set of clipped rows.
      set_parameters(alpha_ / kRatio, previous_tau / kRatio);
      const KernelPoint step = compute_newton_step(expand_loss(iterate_.fitted, previous_tau), 0.1);
      iterate_.add_scaled(find_step_length(step), step);
    }
    if (!is_using_sketch_) return;
    run_newton(0.1, 10);
  } catch (const NotPositiveDefiniteError&) {
    if (!std::exchange(is_using_sketch_, false)) throw;  // only the sketch may be indefinite
    sketch_.reset();
    iterate_ = KernelPoint(kernel_.size);
    return initialise_by_continuation(alpha, tau);
  }
  switch_to_exact_kernel();
}

// Takes a full step with the exact K, using the clipped rows of the sketched fit.
void KernelSolver::switch_to_exact_kernel() {
  is_using_sketch_ = false;
  const Vector sketch_fitted = iterate_.fitted;
  iterate_.fitted = products_.multiply(iterate_.dual).array() + iterate_.intercept;
  iterate_.add_scaled(1, compute_newton_step(expand_loss(sketch_fitted, tau_), 1e-8));
}

// The cost of a Cholesky factorisation, in products with K.
double KernelSolver::estimate_factor_cost(const RowFlags& unclipped) const {
  const double size = count_unclipped(unclipped);
  return size * size * size / (15 * kernel_.size * kernel_.size);
}

void KernelSolver::set_parameters(double alpha, double tau) {
  tau_ = tau;
  cg_iterations_ = 0;
  forcing_ = 0.3;
  if (std::exchange(alpha_, alpha) == alpha) return;
  const double ridge = alpha * weights_.sum();
  for (Index i = 0; i < kernel_.size; ++i) ridges_[i] = ridge / weights_[i];
  factor_.reset();
}

bool KernelSolver::run_newton(double tolerance, int max_iterations) {
  for (int count = 0; count < max_iterations; ++count) {
    check_interrupt();
    newton_iterations_ += !is_using_sketch_;
    const KernelPoint step = compute_newton_step(expand_loss(iterate_.fitted, tau_), tolerance);
    const bool converged = is_optimal(step, tolerance);
    const double step_length = converged ? 1 : find_step_length(step);
    iterate_.add_scaled(step_length, step);
    if (converged) return true;
    if (step_length < 0.5 && !is_using_sketch_) forcing_ /= 3;
  }
  return false;
}

// A row is unclipped if `fitted` is within `tau` of y. The row with the smallest residual always
// counts as unclipped, so that the intercept is determined.
KernelSolver::QuadraticModel KernelSolver::expand_loss(const Vector& fitted, double tau) const {
  QuadraticModel result{RowFlags(kernel_.size), Vector(kernel_.size)};
  double min_abs_residual = kInfinity;
  for (Index i = 0; i < kernel_.size; ++i)
    min_abs_residual = std::min(min_abs_residual, std::abs(y_[i] - fitted[i]));
  for (Index i = 0; i < kernel_.size; ++i) {
    const double residual = y_[i] - fitted[i], size = std::abs(residual);
    result.unclipped[i] = size <= std::max(tau, min_abs_residual);
    result.scores[i] = size <= tau ? y_[i] - iterate_.fitted[i] : std::copysign(tau_, residual);
  }
  return result;
}

KernelPoint KernelSolver::compute_newton_step(const QuadraticModel& expansion, double tolerance) {
  const bool use_cg = sketch_ && !is_using_sketch_ && !factor_ &&
                      estimate_factor_cost(expansion.unclipped) > kMaxCheapFactorCost;
  if (use_cg || is_using_sketch_) sketch_->set_ridges(ridges_);
  KernelPoint step(kernel_.size);
  for (Index i = 0; i < kernel_.size; ++i) {
    const double change = expansion.scores[i] / ridges_[i] - iterate_.dual[i];
    step.dual[i] = expansion.unclipped[i] || std::abs(change) <= 1e-14 * std::abs(iterate_.dual[i])
                       ? 0
                       : change;
  }
  step.fitted = multiply_kernel(step.dual);
  StepEquations equations{expansion.unclipped, Vector(kernel_.size),
                          -iterate_.dual.sum() - step.dual.sum()};
  for (Index i = 0; i < kernel_.size; ++i) {
    equations.right_side[i] =
        expansion.unclipped[i]
            ? expansion.scores[i] - ridges_[i] * iterate_.dual[i] - step.fitted[i]
            : 0;
  }
  if (use_cg) {
    KernelPoint trial = step;
    if (solve_by_conjugate_gradients(equations, expansion, tolerance, trial)) return trial;
  }
  KernelPoint solved = is_using_sketch_ ? sketch_->solve(equations)
                                        : get_factor(expansion.unclipped).solve(equations);
  solved.fitted = multiply_kernel(solved.dual).array() + solved.intercept;
  step.add_scaled(1, solved);
  return step;
}

// Adds to `step` until the residual of `equations` is small relative to the error of the quadratic
// model, which comes from rows that cross τ. Returns false if a factorisation would be faster.
bool KernelSolver::solve_by_conjugate_gradients(StepEquations equations,
                                                const QuadraticModel& expansion, double tolerance,
                                                KernelPoint& step) {
  const Index rows = kernel_.size;
  const double factor_cost = estimate_factor_cost(expansion.unclipped);
  if (8 * std::sqrt(sketch_->condition()) > factor_cost) return false;
  Vector& system_residual = equations.right_side;
  const double initial_norm2 = system_residual.dot(system_residual);
  KernelPoint direction(rows);
  ConjugateDirections recurrence;
  for (; cg_iterations_ < 2 * factor_cost; ++cg_iterations_) {
    const KernelPoint solved = sketch_->solve(equations);
    // The intercept is updated in full, so that the search directions exclude it.
    step.intercept += solved.intercept;
    for (Index i = 0; i < rows; ++i) {
      step.fitted[i] += solved.intercept;
      system_residual[i] -= expansion.unclipped[i] * solved.intercept;
    }
    recurrence.update_direction(system_residual, solved.dual, direction.dual);
    direction.fitted = products_.multiply(direction.dual);
    double curvature = 0;
    for (Index i = 0; i < rows; ++i) {
      curvature += direction.dual[i] * (direction.fitted[i] + ridges_[i] * direction.dual[i]);
    }
    // A full first step satisfies the constraint on Σa; the recurrence restarts after it.
    const bool enforces_dual_sum = has_intercept_ && std::exchange(equations.dual_sum, 0) != 0;
    if (!enforces_dual_sum && !(curvature > 0)) return is_optimal(step, tolerance);
    const double step_length = enforces_dual_sum ? 1 : recurrence.compute_step_length(curvature);
    if (enforces_dual_sum) recurrence.restart();
    step.add_scaled(step_length, direction);

    double model_error2 = 0;
    for (Index i = 0; i < rows; ++i) {
      if (expansion.unclipped[i])
        system_residual[i] -= step_length * (direction.fitted[i] + ridges_[i] * direction.dual[i]);
      const double model_score = expansion.scores[i] - expansion.unclipped[i] * step.fitted[i];
      const double error =
          clip_score(y_[i] - iterate_.fitted[i] - step.fitted[i], tau_) - model_score;
      model_error2 += error * error;
    }
    const double norm2 = system_residual.dot(system_residual), forcing2 = forcing_ * forcing_;
    if (norm2 <= forcing2 * std::min(model_error2, initial_norm2) ||
        norm2 <= 1e-28 * initial_norm2 || is_optimal(step, tolerance)) {
      ++cg_iterations_;
      return true;
    }
  }
  return false;
}

// Returns the cached factor, or a new one if that is cheaper than bordering it.
BorderedFactor& KernelSolver::get_factor(const RowFlags& unclipped) {
  if (!factor_ || factor_->count_changed_rows(unclipped) > count_unclipped(unclipped) / 4) {
    factor_.emplace(kernel_, ridges_, has_intercept_, unclipped);
  }
  return *factor_;
}

// Whether ridges·a = ψ(y − fitted) holds after `step`, to `tolerance`.
bool KernelSolver::is_optimal(const KernelPoint& step, double tolerance) const {
  // The rounding error of row i of K·a is at most norms_[i]·rounding_error.
  double rounding_error = 0, max_score = 0, error = 0;
#pragma omp simd reduction(+ : rounding_error)
  for (Index i = 0; i < kernel_.size; ++i) {
    rounding_error += 2 * kEpsilon * norms_[i] * std::abs(iterate_.dual[i] + step.dual[i]);
  }
  for (Index i = 0; i < kernel_.size; ++i) {
    const double score = clip_score(y_[i] - iterate_.fitted[i] - step.fitted[i], tau_);
    const double dual_score = ridges_[i] * (iterate_.dual[i] + step.dual[i]);
    max_score = std::max(max_score, std::abs(score));
    error = std::max(error, std::abs(score - dual_score) - norms_[i] * rounding_error);
  }
  return std::isfinite(rounding_error) && error <= tolerance * max_score;
}

// Exact line search. The result exceeds 1 only where the objective is nearly linear, as when the
// intercept moves and all rows stay clipped.
double KernelSolver::find_step_length(const KernelPoint& step) const {
  const auto compute_derivatives = [&](double t) {
    double slope = 0, curvature = 0;
#pragma omp simd reduction(+ : slope, curvature)
    for (Index i = 0; i < kernel_.size; ++i) {
      const double change = step.fitted[i], residual = y_[i] - iterate_.fitted[i] - t * change;
      const double penalty_change = ridges_[i] * (change - step.intercept);
      const double score = clip_score(residual, tau_);
      slope +=
          weights_[i] * (penalty_change * (iterate_.dual[i] + t * step.dual[i]) - change * score);
      curvature +=
          weights_[i] * (penalty_change * step.dual[i] + (score == residual ? change * change : 0));
    }
    return std::pair(-slope, curvature);
  };
  const double initial_decrease = compute_derivatives(0).first;
  if (!(initial_decrease > 0)) return 1;
  const auto [decrease, curvature] = compute_derivatives(1);
  const bool is_nearly_linear = decrease >= 0.9 * initial_decrease && curvature >= 0;
  return minimise_along_line(compute_derivatives, initial_decrease,
                             {.tolerance = 1e-9, .max_step = is_nearly_linear ? kInfinity : 1});
}

}  // namespace huberfit
