#include "solvers/generalized/linked_newton.hpp"

#include <cmath>

#include "linalg/cholesky.hpp"
#include "linalg/products.hpp"

namespace huberfit {
namespace {

// Works in the whitened basis, which is dimensionless and excludes aliased columns.
class LinkedNewton {
 public:
  LinkedNewton(const RegressionProblem& problem, const LinkedLoss& loss)
      : design_(problem.design),
        whitening_(problem.whitening),
        loss_(loss),
        normalised_weights_(problem.weights.size() ? problem.weights : Vector::Ones(loss.rows())),
        change_(loss.rows()) {
    normalised_weights_ /= problem.weight_sum;
  }

  RegressionFit minimise_loss(MatrixIn starts, const RegressionOptions& options) {
    for (Index k = 0; k < starts.cols(); ++k) try_start(starts.col(k));
    double previous_optimality = 0;
    while (true) {
      update_gradient();
      fit_.converged = fit_.optimality <= options.tolerance;
      if (fit_.converged || fit_.iterations == options.max_iterations) break;
      // The factor is reused while each step reduces the optimality residual fivefold.
      const bool needs_factorisation = !(fit_.optimality < 0.2 * previous_optimality);
      if (needs_factorisation && !factor_hessian()) break;
      previous_optimality = fit_.optimality;
      ++fit_.iterations;
      if (!take_step()) {
        fit_.converged = is_step_negligible();
        if (fit_.converged || needs_factorisation) break;
      }
    }
    return fit_;
  }

 private:
  void try_start(VectorIn coef) {
    trial_eta_.resize(loss_.rows());
    design_.multiply(coef, trial_eta_);
    loss_.evaluate(trial_eta_, trial_);
    if (eta_.size() && terms_.variable_part.allFinite() && !(compute_objective_change() < 0))
      return;
    fit_.coef = coef;
    accept_trial();
  }

  void accept_trial() {
    std::swap(terms_, trial_);
    eta_.swap(trial_eta_);
  }

  // The trial objective minus the current one, subtracted row by row to avoid cancellation.
  double compute_objective_change() const {
    return normalised_weights_.dot((trial_.constant_part - terms_.constant_part) +
                                   (trial_.variable_part - terms_.variable_part));
  }

  void update_gradient() {
    change_ = normalised_weights_.cwiseProduct(terms_.gradient);
    Vector raw_gradient(design_.cols());
    design_.multiply_transposed(change_, raw_gradient);
    gradient_.resize(whitening_.basis.cols());
    compute_cross_product(whitening_.basis, raw_gradient, gradient_);
    const double max_gradient = terms_.gradient.cwiseAbs().maxCoeff();
    const double gradient_rms =
        std::sqrt(normalised_weights_.dot((terms_.gradient / max_gradient).cwiseAbs2()));
    fit_.optimality = max_gradient == 0 ? 0 : (gradient_ / max_gradient).norm() / gradient_rms;
  }

  Matrix compute_whitened_gram(VectorIn curvature) const {
    return whitening_.compute_gram(design_, normalised_weights_.cwiseProduct(curvature), 1,
                                   Vector());
  }

  // Factors the Hessian, mixed with the smallest fraction of the secant matrix that makes it
  // positive definite.
  bool factor_hessian() {
    const Matrix hessian = compute_whitened_gram(terms_.curvature);
    if (factor_ = hessian; factor_cholesky(factor_, 1e-10)) return true;
    const Matrix secant = compute_whitened_gram(terms_.secant);
    for (const double fraction : {0.01, 0.05, 0.2, 0.5, 1.0}) {
      factor_ = (1 - fraction) * hessian + fraction * secant;
      if (factor_cholesky(factor_, 1e-10)) return true;
    }
    factor_.diagonal().array() = secant.diagonal().array() + 1e-10 * secant.trace();
    factor_.triangularView<Eigen::StrictlyLower>() = secant;
    return factor_cholesky(factor_);
  }

  // Backtracking line search with the Armijo condition. Returns false if no step length satisfies
  // it.
  bool take_step() {
    Vector whitened = -gradient_, direction(design_.cols());
    solve_cholesky(factor_, whitened);
    compute_product(whitening_.basis, whitened, direction);
    design_.multiply(direction, change_);
    const double slope = gradient_.dot(whitened);
    const double rounding_error =
        16 * kEpsilon *
        normalised_weights_.dot(terms_.variable_part.cwiseAbs() +
                                terms_.gradient.cwiseProduct(eta_).cwiseAbs());
    if (is_step_negligible()) return false;
    for (double length = 1; length > 1e-12; length /= 2) {
      trial_eta_ = eta_ + length * change_;
      loss_.evaluate(trial_eta_, trial_);
      if (compute_objective_change() <= 1e-4 * length * slope + rounding_error) {
        fit_.coef += length * direction;
        accept_trial();
        return true;
      }
    }
    return false;
  }

  // Whether the last Newton step is below the rounding error of η, as at an exact fit.
  bool is_step_negligible() const {
    return change_.cwiseAbs().maxCoeff() <= 64 * kEpsilon * eta_.cwiseAbs().maxCoeff();
  }

  const Design& design_;
  const Whitening& whitening_;
  const LinkedLoss& loss_;
  Vector normalised_weights_, change_, eta_, trial_eta_, gradient_;
  LinkedTerms terms_, trial_;
  Matrix factor_;
  RegressionFit fit_;
};

}  // namespace

RegressionFit minimise_linked_loss(const RegressionProblem& problem, const LinkedLoss& loss,
                                   MatrixIn starts, const RegressionOptions& options) {
  return LinkedNewton(problem, loss).minimise_loss(starts, options);
}

}  // namespace huberfit
