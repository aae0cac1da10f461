// With a ridge term, each coefficient follows from the model's scores s = s₀ − √D·v:
//
//   β_j(v) = S(z_jᵀs, lasso_j)/ridge_j,  and at the optimum  v = √D·Z·(β(v) − β₀).
//
// That is the gradient of a convex function of n variables, set to zero. Its Hessian is
// I + √D·K·√D, with K = Σ z_j·z_jᵀ/ridge_j over the non-zero coefficients.
#include "solvers/penalised/dual_newton.hpp"

#include "base/parallel.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/products.hpp"
#include "solvers/penalised/proximal_newton.hpp"

namespace huberfit {
namespace {

// A variable with no ridge gets this proximal term at its current value; fixed points are
// unchanged.
constexpr double kProximalRidge = 1e-7;

double get_proximal_ridge(const Variable& v) { return v.ridge > 0 ? 0 : kProximalRidge; }

double compute_primal_coef(const Variable& v, double negative_gradient) {
  return soft_threshold(negative_gradient + get_proximal_ridge(v) * v.coef, v.lasso,
                        v.is_nonnegative) /
         (v.ridge + get_proximal_ridge(v));
}

// sum += Σ weights[k]·z_k·z_kᵀ
void add_outer_products(const VariableGroup& group, const std::vector<double>& weights,
                        Matrix& sum) {
  constexpr Index kBlock = 128;
  const Index count = std::ssize(group), rows = sum.rows();
  Matrix block(rows, std::min(count, kBlock)), weighted(block.cols(), rows), term(rows, rows);
  for (Index first = 0; first < count; first += kBlock) {
    check_interrupt();
    const Index width = std::min(kBlock, count - first);
    for (Index k = 0; k < width; ++k) {
      group[first + k]->standardise(block.col(k));
      weighted.row(k) = weights[first + k] * block.col(k).transpose();
    }
    compute_product(block.leftCols(width), weighted.topRows(width), term);
    sum += term;
  }
}

// Backtracks for a t in (0, 1] along v + t·step, which subtracts t·gradient_change from
// `negative_gradients`.
double search_dual_step_size(const VariableGroup& variables, const Vector& negative_gradients,
                             const Vector& gradient_change, const Vector& v, const Vector& step,
                             double initial_slope) {
  const auto compute_slope = [&](double t) {
    double sum = step.dot(v + t * step);
    for (Index k = 0; k < gradient_change.size(); ++k) {
      sum -= gradient_change[k] *
             (compute_primal_coef(*variables[k], negative_gradients[k] - t * gradient_change[k]) -
              variables[k]->coef);
    }
    return sum;
  };
  double t = 1;
  for (int trial = 0; trial < 50; ++trial) {
    const double slope = compute_slope(t);
    if (slope <= -0.1 * initial_slope) break;
    t *= std::clamp(initial_slope / (initial_slope - slope), 0.3, 0.9);
  }
  return t;
}

}  // namespace

int DualNewton::minimise(WorkingSet& set, double tolerance, int max_iterations) {
  return solve_proximal_newton(set, tolerance, max_iterations, 0,
                               [&](const Vector& curvature, double, int steps, Vector& coef) {
                                 return solve_model(set, curvature.cwiseSqrt(), std::min(steps, 50),
                                                    coef);
                               });
}

int DualNewton::solve_model(WorkingSet& set, const Vector& root_curvature, int max_iterations,
                            Vector& coef) {
  const VariableGroup variables = set.get_all_variables();
  const Index size = coef.size(), rows = root_curvature.size();
  Vector negative_gradients(size), origin = coef, gradient_change(size), v = Vector::Zero(rows),
                                   change(rows);
  for (Index k = 0; k < size; ++k) negative_gradients[k] = variables[k]->negative_gradient;
  bool is_full_step = false;
  for (int steps = 0;; ++steps) {
    check_interrupt();
    bool same_signs = true;
    for (Index k = 0; k < size; ++k) {
      const double next = compute_primal_coef(*variables[k], negative_gradients[k]);
      same_signs &= !variables[k]->has_kink() || next * coef[k] > 0 || next == coef[k];
      coef[k] = next;
    }
    // While no sign changes the equation is linear, so a full step has solved it.
    if ((is_full_step && same_signs) || steps == max_iterations) return steps;
    set.multiply(variables, coef - origin, change);
    const Vector dual_residual = root_curvature.cwiseProduct(change) - v;
    Matrix hessian = root_curvature.asDiagonal() * compute_kernel(set, variables, coef) *
                     root_curvature.asDiagonal();
    hessian.diagonal().array() += 1;
    if (!factor_cholesky(hessian)) {
      coef = origin;
      return steps + 1;
    }
    Vector step = dual_residual;
    solve_cholesky(hessian, step);
    set.multiply_transposed(variables, root_curvature.cwiseProduct(step), gradient_change);
    const double t = search_dual_step_size(variables, negative_gradients, gradient_change, v, step,
                                           -dual_residual.dot(step));
    v += t * step;
    negative_gradients -= t * gradient_change;
    is_full_step = t == 1;
  }
}

// alpha·K does not depend on alpha, so it is cached, and updated for variables that enter or leave.
Matrix DualNewton::compute_kernel(WorkingSet& set, const VariableGroup& variables,
                                  const Vector& coef) {
  const Index rows = set.residuals().size();
  const auto is_active = [&](Index k) { return coef[k] != 0 || !variables[k]->has_kink(); };
  Index included_count = 0;
  for (const Variable* v : variables) included_count += !included_.empty() && included_[v->id];
  // Screening may have removed a column that is still in the sum.
  if (included_.empty() || included_count != std::ranges::count(included_, true)) {
    included_.assign(set.problem().scales.size(), false);
    scaled_kernel_.setZero(rows, rows);
  }
  VariableGroup changed, proximal_variables;
  std::vector<double> weights;
  for (Index k = 0; k < coef.size(); ++k) {
    Variable* v = variables[k];
    if (v->ridge == 0) {
      if (is_active(k)) proximal_variables.push_back(v);
    } else if (is_active(k) != static_cast<bool>(included_[v->id])) {
      included_[v->id] = is_active(k);
      changed.push_back(v);
      weights.push_back((is_active(k) ? 1 : -1) * set.alpha() / v->ridge);
    }
  }
  add_outer_products(changed, weights, scaled_kernel_);
  Matrix kernel = scaled_kernel_ / set.alpha();
  add_outer_products(proximal_variables, std::vector(proximal_variables.size(), 1 / kProximalRidge),
                     kernel);
  return kernel;
}

}  // namespace huberfit
