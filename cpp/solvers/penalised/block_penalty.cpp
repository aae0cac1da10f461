#include "solvers/penalised/block_penalty.hpp"

#include "linalg/cholesky.hpp"
#include "optimize/line_search.hpp"
#include "penalty/optimality.hpp"

namespace huberfit {
namespace {

double compute_block_norm(const Vector& lasso, Indices block, VectorIn coef) {
  double sum = 0;
  for (const Index j : block) {
    if (coef[j] != 0) sum += (lasso[j] * coef[j]) * (lasso[j] * coef[j]);
  }
  return std::sqrt(sum);
}

// ‖lasso∘(β + t·step)‖² = constant + 2·linear·t + quadratic·t²
struct SquaredNormAlongLine {
  double constant = 0, linear = 0, quadratic = 0;

  // The first two derivatives of the norm.
  std::pair<double, double> compute_derivatives(double t) const {
    const double norm =
        std::sqrt(std::max(constant + t * (2 * linear + t * quadratic), kEpsilon * constant));
    const double slope = (linear + t * quadratic) / norm;
    return {slope, std::max(quadratic - slope * slope, 0.0) / norm};
  }
};

}  // namespace

double BlockPenalty::compute_norm_change(VectorIn start, VectorIn end) const {
  double change = 0;
  for (Index b = 0; b < blocks.size(); ++b) {
    const Indices block = blocks[b];
    double square_change = 0;
    for (const Index j : block) {
      if (end[j] == start[j]) continue;
      if (block.size() == 1) {
        change += lasso[j] * (std::abs(end[j]) - std::abs(start[j]));
      } else {
        square_change += lasso[j] * (end[j] - start[j]) * lasso[j] * (end[j] + start[j]);
      }
    }
    if (square_change == 0) continue;
    change += square_change /
              (compute_block_norm(lasso, block, start) + compute_block_norm(lasso, block, end));
  }
  return change;
}

Vector BlockPenalty::compute_kkt_residuals(VectorIn coef, VectorIn negative_gradient) const {
  Vector residuals(coef.size());
  for (Index b = 0; b < blocks.size(); ++b) {
    const Indices block = blocks[b];
    // A non-zero block's norm is smooth, so it acts as a ridge of lasso²/norm.
    const double norm = block.size() > 1 ? compute_block_norm(lasso, block, coef) : 0;
    for (const Index j : block) {
      residuals[j] = compute_kkt_residual(
          negative_gradient[j], coef[j], block.size() == 1 ? lasso[j] : 0,
          ridge[j] + (norm > 0 ? lasso[j] / norm * lasso[j] : 0), j >= first_nonnegative);
    }
    if (block.size() == 1 || norm > 0 || lasso[block[0]] == 0) continue;
    // A zero block's subgradients form the ellipsoid ‖gradient/lasso‖ ≤ 1.
    double sum = 0;
    for (const Index j : block) sum += (residuals[j] / lasso[j]) * (residuals[j] / lasso[j]);
    for (const Index j : block) residuals[j] *= sum > 1 ? 1 - 1 / std::sqrt(sum) : 0;
  }
  return residuals;
}

// With λ the largest lasso weight and ℓ = lasso/λ, the solution is β = values/(a + λ·ℓ²/m), where
// a = curvature + ridge and m = ‖ℓ∘β‖ solves s(m) = Σ (ℓ·values/(a·m + λ·ℓ²))² = 1. Since 1/√s is
// concave and increasing, Newton's method converges monotonically from a lower bound.
void BlockPenalty::apply_proximal_operator(Indices block, VectorIn curvature,
                                           VectorOut values) const {
  const Index size = std::ssize(block);
  if (size == 1) {
    const Index j = block.front();
    values[0] =
        soft_threshold(values[0], lasso[j], j >= first_nonnegative) / (curvature[0] + ridge[j]);
    return;
  }
  double lambda = 0;
  for (Index k = 0; k < size; ++k) {
    if (block[k] >= first_nonnegative) values[k] = std::max(values[k], 0.0);
    lambda = std::max(lambda, lasso[block[k]]);
  }
  const auto get_relative_weight = [&](Index k) {
    return lasso[block[k]] == lambda ? 1 : lasso[block[k]] / lambda;
  };
  const auto get_diagonal = [&](Index k) { return curvature[k] + ridge[block[k]]; };
  double square_sum = 0, max_diagonal = 0;
  for (Index k = 0; k < size; ++k) {
    const double weight = get_relative_weight(k);
    square_sum += (values[k] / weight) * (values[k] / weight);
    max_diagonal = std::max(max_diagonal, get_diagonal(k) / (weight * weight));
  }
  double norm = (std::sqrt(square_sum) - lambda) / max_diagonal;
  if (!(norm > 0)) {
    values.setZero();
    return;
  }
  for (int iteration = 0; iteration < 100; ++iteration) {
    double sum = 0, half_decrease = 0;
    for (Index k = 0; k < size; ++k) {
      const double weight = get_relative_weight(k),
                   inverse = 1 / (get_diagonal(k) * norm + lambda * weight * weight),
                   term = weight * values[k] * inverse;
      sum += term * term;
      half_decrease += term * term * get_diagonal(k) * inverse;
    }
    const double step = sum * (std::sqrt(sum) - 1) / half_decrease;
    norm += step;
    if (!(step > 1e-9 * norm)) break;
  }
  for (Index k = 0; k < size; ++k) {
    const double weight = get_relative_weight(k);
    values[k] /= get_diagonal(k) + lambda * weight * weight / norm;
  }
}

Vector BlockPenalty::take_newton_step(VectorIn coef, VectorIn negative_gradient, Indices active,
                                      const Matrix& hessian) const {
  const Index size = std::ssize(active);
  std::vector<Index> positions(coef.size(), -1);
  for (Index k = 0; k < size; ++k) positions[active[k]] = k;

  // A norm's Hessian is (diag(lasso²) − u·uᵀ)/norm, where u = lasso²∘β/norm is its gradient.
  Matrix factor = hessian;
  for (Index b = 0; b < blocks.size(); ++b) {
    const double norm = blocks[b].size() > 1 ? compute_block_norm(lasso, blocks[b], coef) : 0;
    if (norm == 0) continue;
    const auto get_gradient = [&](Index j) { return lasso[j] / norm * lasso[j] * coef[j]; };
    for (const Index j : blocks[b]) {
      if (positions[j] < 0) continue;
      factor(positions[j], positions[j]) += lasso[j] / norm * lasso[j];
      for (const Index i : blocks[b]) {
        if (positions[i] < positions[j]) continue;
        factor(positions[i], positions[j]) -= get_gradient(i) / norm * get_gradient(j);
      }
    }
  }
  const Vector kkt_residuals = compute_kkt_residuals(coef, negative_gradient);
  Vector active_step(size), step = Vector::Zero(coef.size());
  for (Index k = 0; k < size; ++k) {
    factor(k, k) += ridge[active[k]];
    active_step[k] = kkt_residuals[active[k]];
  }
  if (!size || !factor_cholesky(factor)) return coef;
  solve_cholesky(factor, active_step);
  for (Index k = 0; k < size; ++k) step[active[k]] = active_step[k];

  std::vector<SquaredNormAlongLine> norms;
  Vector crossings = Vector::Constant(coef.size(), kInfinity);
  double initial_norm_slope = 0;
  for (Index b = 0; b < blocks.size(); ++b) {
    SquaredNormAlongLine norm;
    for (const Index j : blocks[b]) {
      if (coef[j] == 0) continue;
      const bool has_kink = j >= first_nonnegative || (blocks[b].size() == 1 && lasso[j] > 0);
      if (has_kink && coef[j] * step[j] < 0) crossings[j] = -coef[j] / step[j];
      const double start = lasso[j] * coef[j], change = lasso[j] * step[j];
      norm.constant += start * start, norm.linear += start * change;
      norm.quadratic += change * change;
    }
    if (blocks[b].size() == 1 || norm.constant == 0) continue;
    norms.push_back(norm);
    initial_norm_slope += norm.compute_derivatives(0).first;
  }
  const double initial_decrease = kkt_residuals.dot(step);
  const double quadratic = active_step.dot(hessian * active_step) + ridge.dot(step.cwiseAbs2());
  const auto compute_derivatives = [&](double t) {
    double decrease = initial_decrease + initial_norm_slope - t * quadratic, curvature = quadratic;
    for (const SquaredNormAlongLine& norm : norms) {
      const auto [norm_slope, norm_curvature] = norm.compute_derivatives(t);
      decrease -= norm_slope, curvature += norm_curvature;
    }
    return std::pair{decrease, curvature};
  };
  const double t = minimise_along_line(compute_derivatives, initial_decrease,
                                       {.max_step = std::min(crossings.minCoeff(), 1.0)});
  return (crossings.array() <= t * (1 + 1e-12)).select(0.0, coef + t * step);
}

}  // namespace huberfit
