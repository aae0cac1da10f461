// Minimises Σ w·ρ_τ(y − Xβ)/Σw + penalty at each of a decreasing sequence of alphas, for any design
// and any convex loss whose curvature is at most 1.
#pragma once

#include "loss/loss.hpp"
#include "solvers/penalised/problem.hpp"

namespace huberfit {

enum class PathMethod { automatic, coordinate_descent, lamm };

PathMethod parse_path_method(const std::string& name);  // "auto", "cd" or "lamm"

struct PathOptions {
  PathMethod method = PathMethod::automatic;
  // Bound on each coordinate's KKT residual, as a fraction of its ℓ1 weight
  // or of the mean |ψ|, whichever is smaller.
  double tolerance = 1e-7;
  int max_iterations = 100'000;  // per alpha
  // The path stops at a concave fit whose non-zero count exceeds both this and 1.5 times that of
  // its lasso. The first alpha of a path without `start` is always solved.
  double max_active = kInfinity;
};

struct PathFit {
  PathFit(Index columns, Index alphas) : width(columns) {
    optimality.setConstant(alphas, kNaN);
    converged.setConstant(alphas, false);
    iterations.setZero(alphas);
  }

  Index size() const { return optimality.size(); }
  Vector get_coef(Index k) const;

  Index width;
  Index solved_count = 0;  // less than size() if the path stopped at `max_active`
  // Coefficients of the design's centred columns (see Design::uncentre_coef), compressed by alpha.
  std::vector<Index> starts{0}, columns;
  std::vector<double> values;
  Vector optimality;  // measured on the data; NaN where it was not measured
  Eigen::Array<bool, Eigen::Dynamic, 1> converged;
  Eigen::Matrix<Index, Eigen::Dynamic, 1> iterations;
};

// The smallest alpha at which every penalised coefficient is zero; 0 if the penalty has no ℓ1 term.
double compute_max_alpha(const PenalisedProblem& problem, VectorIn y, const Loss& loss, double tau);

// y must be finite. A `start` should be near the first alpha's solution.
PathFit solve_path(const PenalisedProblem& problem, VectorIn y, const Loss& loss, double tau,
                   VectorIn alphas, const PathOptions& options = {}, VectorIn start = Vector());

}  // namespace huberfit
