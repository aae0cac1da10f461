// Minimises Σ w·ρ_τ(y − Xβ)/Σw + Σ ridge_j·β_j²/2, for any design, loss and threshold rule.
#pragma once

#include <memory>

#include "loss/loss.hpp"
#include "solvers/unpenalised/whitening.hpp"
#include "stats/threshold_rules.hpp"

namespace huberfit {

class RowKernel;

// The part of a fit that does not depend on y. Immutable, so responses and threads can share it.
struct RegressionProblem {
  // Borrows the design. `ridge` is one value per column (0 for the intercept), or empty.
  explicit RegressionProblem(const Design& design, Vector weights = {}, Vector ridge = {});

  // out = basis·z, and out = basisᵀ·gradient.
  void transform_from_basis(const Vector& z, Vector& out) const;
  void transform_to_basis(const Vector& gradient, Vector& out) const;

  const Design& design;
  Vector weights, ridge;
  double weight_sum;
  // True if the Gram matrix would be too large, so that systems are solved by conjugate gradients.
  // The basis then only standardises the columns, and is not stored in `whitening`.
  bool matrix_free;
  Whitening whitening;
  Vector means, inverse_scales;                 // of a matrix-free design's columns
  std::shared_ptr<const RowKernel> row_kernel;  // null unless RowKernel::is_applicable
};

struct RegressionOptions {
  // Bound on the optimality residual: the norm of ψ(r)'s projection on the columns of X, divided by
  // the norm of ψ(r). It is dimensionless and independent of the size of clipped residuals.
  double tolerance = 1e-8;
  int max_iterations = 1000;
  bool reweight = false;  // classical IRLS, with a new Gram matrix at every step
};

struct RegressionFit {
  Vector coef;  // of the centred design; see Design::uncentre_coef
  Vector residuals;
  double tau = 0;  // 0 if a rule's scale is zero; the fit is then the limit as τ → 0
  double optimality = 0;
  int iterations = 0;
  bool converged = false;
};

// A workspace: one per thread, reused across fits to save their allocations.
class RegressionSolver {
 public:
  RegressionSolver();
  ~RegressionSolver();
  RegressionSolver(RegressionSolver&&) noexcept;

  // y must be finite. An empty `start` selects an initial fit that is robust to extreme responses.
  // With a non-convex loss, the result is the local minimum near the start. The result is valid
  // until the next call, and may be moved from.
  RegressionFit& solve(const RegressionProblem& problem, VectorIn y, const Loss& loss,
                       Threshold threshold, const RegressionOptions& options = {},
                       VectorIn start = Vector());

 private:
  struct Workspace;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace huberfit
