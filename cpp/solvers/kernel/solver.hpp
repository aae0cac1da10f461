// The exact kernel problem, by Newton's method on the dual coefficients a.
//
// With ridges = α·Σw/w, the optimum has ridges·a = ψ(y − b − Ka), and Σa = 0 if there is an
// intercept. A step fixes a on the clipped rows and solves for the unclipped ones, by conjugate
// gradients or a Cholesky factorisation, whichever has the lower estimated cost.
#pragma once

#include <optional>

#include "solvers/kernel/bordered.hpp"
#include "solvers/kernel/sketch.hpp"

namespace huberfit {

struct KernelSolution {
  Vector dual, fitted;
  double intercept;
  int iterations;
  bool converged;
};

// Each solve is warm-started from the previous one. It may throw NotPositiveDefiniteError.
class KernelSolver {
 public:
  KernelSolver(PackedKernel kernel, Vector y, Vector weights, bool intercept);

  KernelSolution solve(double alpha, double tau, double tolerance, int max_iterations);

  PackedKernel kernel() const { return kernel_; }

 private:
  // The quadratic model of the loss: the rows with ψ′ = 1, and ψ at the current fit.
  struct QuadraticModel {
    RowFlags unclipped;
    Vector scores;
  };

  void initialise_by_continuation(double alpha, double tau);
  void switch_to_exact_kernel();
  void set_parameters(double alpha, double tau);
  bool run_newton(double tolerance, int max_iterations);
  QuadraticModel expand_loss(const Vector& fitted, double tau) const;
  KernelPoint compute_newton_step(const QuadraticModel& expansion, double tolerance);
  bool solve_by_conjugate_gradients(StepEquations equations, const QuadraticModel& expansion,
                                    double tolerance, KernelPoint& step);
  BorderedFactor& get_factor(const RowFlags& unclipped);
  double estimate_factor_cost(const RowFlags& unclipped) const;
  bool is_optimal(const KernelPoint& step, double tolerance) const;
  double find_step_length(const KernelPoint& step) const;
  Vector multiply_kernel(const Vector& x) {
    return is_using_sketch_ ? sketch_->multiply(x) : products_.multiply(x);
  }

  PackedKernel kernel_;
  KernelProducts products_;
  Vector y_, weights_, ridges_, norms_;  // norms_[i] = √K_ii
  bool has_intercept_;
  double alpha_ = 0, tau_ = 0;
  KernelPoint iterate_;
  std::optional<BorderedFactor> factor_;
  std::optional<KernelSketch> sketch_;
  bool is_using_sketch_ = false;  // true while the sketch replaces K
  int newton_iterations_ = 0, cg_iterations_ = 0;
  double forcing_ = 0;  // relative residual tolerance of conjugate gradients
};

}  // namespace huberfit
