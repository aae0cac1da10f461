// Each iteration minimises exactly over every level's effect, one factor at a time, updates τ, and
// takes a damped Newton step in all unknowns, with the factors absorbed under that step's weights.
// The exact step moves a level whose rows are all clipped, where Newton's method has no curvature.
#include "solvers/unpenalised/absorbed/solver.hpp"

#include "base/parallel.hpp"
#include "optimize/fixed_point.hpp"
#include "optimize/line_search.hpp"

namespace huberfit {
namespace {

// A row within this relative distance of τ counts as unclipped.
constexpr double kBoundaryTolerance = 1e-9;

// Returns the Huber location of `residuals`; if that is an interval, its point nearest `preferred`.
double solve_level_location(VectorIn residuals, VectorIn weights, double tau, double preferred) {
  const auto compute_derivatives = [&](double shift) {
    LineSums sums{0, 0};
    for (Index i = 0; i < residuals.size(); ++i) {
      const double r = residuals[i] - shift;
      sums.negative_slope += weights[i] * std::clamp(r, -tau, tau);
      sums.curvature += std::abs(r) <= tau ? weights[i] : 0;
    }
    return sums;
  };
  const auto [score, curvature] = compute_derivatives(0);
  const double weight_sum = weights.sum();
  if (tau == kInfinity) return score / weight_sum;

  const double max_score = 1e-12 * tau * weight_sum, sign = score < 0 ? -1 : 1;
  double shift = 0;
  if (std::abs(score) > max_score) {
    const auto compute_along_line = [&](double t) {
      const LineSums sums = compute_derivatives(sign * t);
      return LineSums{sign * sums.negative_slope, sums.curvature};
    };
    shift = sign * minimise_along_line(compute_along_line, std::abs(score),
                                       {.tolerance = max_score / std::abs(score),
                                        .initial_step = std::abs(score) /
                                                        (curvature > 0 ? curvature : weight_sum)});
  }
  double low = -kInfinity, high = kInfinity;
  for (const double r : residuals) {
    if (std::abs(r - shift) < tau * (1 - kBoundaryTolerance)) return shift;
    r < shift ? low = std::max(low, r + tau) : high = std::min(high, r - tau);
  }
  return low < high ? std::clamp(preferred, low, high) : shift;
}

void minimise_over_levels(const AbsorbedFactor& factor, VectorIn weights, double tau,
                          Vector& effects, Vector& residuals) {
  check_interrupt();
  Vector shifts(factor.levels()), level_residuals, level_weights;
  for (Index level = 0; level < factor.levels(); ++level) {
    const std::span<const int> rows = factor.get_rows(level);
    const Index size = std::ssize(rows);
    if (size > level_residuals.size()) level_residuals.resize(size), level_weights.resize(size);
    for (Index k = 0; k < size; ++k)
      level_residuals[k] = residuals[rows[k]], level_weights[k] = weights[rows[k]];
    shifts[level] = solve_level_location(level_residuals.head(size), level_weights.head(size), tau,
                                         -effects[level]);
  }
  effects += shifts;
  factor.add_effects(-shifts, residuals);
}

}  // namespace

AbsorbedFit solve_absorbed(const AbsorbedFactors& factors, const Design* design, VectorIn y,
                           const Vector& weights, Threshold threshold) {
  constexpr int kMaxIterations = 1000, kJointIterations = 25;
  constexpr double kTolerance = 1e-8, kMinTau = 1e-12, kMinDamping = 1e-4, kTauRatio = 4;
  const Loss& loss = get_huber_loss();
  AbsorbedFit fit;
  fit.coef.setZero(design ? design->cols() : 0);
  for (const AbsorbedFactor& factor : factors) fit.effects.push_back(Vector::Zero(factor.levels()));
  Vector& residuals = fit.residuals = y;
  Vector scores(y.size()), curvatures(y.size()), fitted_change(y.size());
  QuantileSelector selector;
  FixedPointSearch fixed_point;
  double tau = std::max(threshold.tau, 1.0), damping = 1e-2;

  for (; fit.iterations < kMaxIterations; ++fit.iterations) {
    for (Index k = std::ssize(factors) - 1; k >= 0; --k)
      minimise_over_levels(factors[k], weights, tau, fit.effects[k], residuals);

    const double score_norm =
        std::sqrt(loss.compute_scores(residuals, weights, tau, scores).squares);
    const auto magnitudes = residuals.array().abs();
    curvatures = weights.array();
    if (tau < kInfinity)
      curvatures.array() *= (magnitudes <= tau * (1 + kBoundaryTolerance))
                                .select(1.0, damping * (tau / magnitudes).max(1e-6));
    AbsorbedLeastSquares system(factors, design, curvatures);
    const Vector right_side = system.reduce_scores(scores);
    const double optimality = right_side.norm() / std::max(score_norm, 1e-300);
    // Least squares reaches rounding error in one more step.
    const bool is_optimal = optimality <= (tau < kInfinity ? kTolerance : 1e-12);

    if (!is_optimal) {
      const AbsorbedCoefficients step =
          system.solve(scores, right_side, tau < kInfinity ? 1e-2 : 1e-4, fitted_change);
      const double t =
          minimise_along_line(LineObjective{loss, tau, residuals, fitted_change, weights},
                              scores.dot(fitted_change), {.tolerance = 1e-3});
      fit.coef += t * step.coef;
      for (size_t k = 0; k < factors.size(); ++k) fit.effects[k] += t * step.effects[k];
      residuals -= t * fitted_change;
      damping = std::clamp(t < 0.25 ? damping * 10 : damping / 10, kMinDamping, 1.0);
    }

    // A fixed τ is reached by continuation. A rule's τ changes at every step, which can cycle with
    // few rows; after that, it changes only between complete minimisations.
    const double target_tau = threshold.rule ? (*threshold.rule)(residuals, weights, tau, selector)
                                             : std::max(threshold.tau, tau / kTauRatio);
    const bool has_zero_scale = threshold.rule && target_tau < kMinTau && tau <= kMinTau;
    const bool is_tau_final =
        target_tau == tau || std::abs(target_tau - tau) <= kTolerance * tau + 4 * kEpsilon;
    if (has_zero_scale || (is_optimal && is_tau_final)) {
      fit.converged = true;
      tau = has_zero_scale ? 0 : tau;
      break;
    }
    if (!threshold.rule) {
      tau = target_tau;
    } else if (fit.iterations < kJointIterations) {
      tau = std::max({target_tau, tau / 100, kMinTau});
    } else if (is_optimal) {
      tau = std::max(fixed_point.propose_tau(tau, target_tau), kMinTau);
    }
  }
  fit.tau = tau;
  return fit;
}

}  // namespace huberfit
