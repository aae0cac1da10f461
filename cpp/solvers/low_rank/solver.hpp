// Minimises Σ ℓ(Y − X·coef) + penalty(coef below its first row, the intercept's), by accelerated
// proximal gradient steps in a diagonal metric.
#pragma once

#include "solvers/low_rank/prox.hpp"
#include "solvers/low_rank/rows.hpp"

namespace huberfit {

struct LowRankSolution {
  Matrix coef;
  Index rank;
  int iterations;
  bool converged;
};

// Each solve is warm-started from the previous one.
class LowRankSolver {
 public:
  // Borrows X and Y. Row i of both has been multiplied by sqrt_weights[i] = √(w/Σw), which also
  // scales its threshold. diag(metric) approximates XᵀX up to a factor that the solver estimates.
  LowRankSolver(RowBlocks x, Eigen::Map<const Matrix> y, Vector sqrt_weights, Vector metric,
                SingularVectorFunction compute_singular_vectors);

  LowRankSolution solve(MatrixPenalty penalty, double tau, double tolerance, int max_iterations);

  // Xᵀ·ψ(Y), the negative gradient at coef = 0.
  Matrix compute_initial_negative_gradient(double tau);

 private:
  struct Point {
    Matrix coef, negative_gradient;        // negative_gradient = Xᵀψ
    double score_norm = 0, coef_norm = 0;  // ‖ψ‖, and ‖coef‖ in the metric

    double compute_absolute_tolerance(double tolerance) const {
      return tolerance * score_norm + 1e-13 * coef_norm;
    }
  };

  double compute_median_abs_residual() const;
  LowRankSolution run_proximal_gradient(MatrixPenalty penalty, double tau, double tolerance,
                                        int max_iterations);
  void take_proximal_step(const Point& start, MatrixPenalty penalty, double tau,
                          double absolute_tolerance, Point& end);
  void evaluate_gradient(Point& point, double tau) const;
  double compute_inner_product(const Matrix& a, const Matrix& b) const;
  double compute_optimality(const Point& point, double ridge) const;

  RowBlocks x_;
  Eigen::Map<const Matrix> y_;
  Matrix coef_;
  Vector sqrt_weights_, metric_;
  ScaledProx prox_;
  double curvature_scale_ = 1;  // estimated ratio of the loss's curvature to metric_
};

}  // namespace huberfit
