#include "solvers/unpenalised/iterate.hpp"

#include "base/parallel.hpp"

namespace huberfit {

void Iterate::update_residuals() {
  residuals.resize(y.size());
  problem->design.multiply(coef, residuals);
  residuals = y - residuals;
}

void Iterate::update_scores(double new_tau) {
  tau = new_tau;
  scores.resize(y.size());
  const ScoreSums sums = loss->compute_scores(residuals, problem->weights, tau, scores);
  score_rms = std::sqrt(sums.squares / problem->weight_sum);
  mean_curvature = sums.curvature / problem->weight_sum;
}

void Iterate::update_gradient() {
  if (problem->design.stored_count() > 100'000) check_interrupt();
  raw_negative_gradient.resize(coef.size());
  problem->design.multiply_transposed(scores, raw_negative_gradient);
  raw_negative_gradient *= 1 / problem->weight_sum;
  if (problem->ridge.size()) raw_negative_gradient -= problem->ridge.cwiseProduct(coef);
  problem->transform_to_basis(raw_negative_gradient, negative_gradient);
}

void Iterate::apply_step(const Vector& step, double t) {
  problem->transform_from_basis(step, last_coef_change);
  coef += t * last_coef_change;
  update_residuals();
}

double Iterate::compute_optimality() const {
  // A matrix-free basis is not orthogonal: the term magnitude underestimates a fitted value by
  // √(p/n), and rounding errors in the residuals are amplified by √(p/n).
  const Design& design = problem->design;
  const double amplification = problem->matrix_free ? 1 + 1.0 * design.cols() / design.rows() : 1;
  const double rounding_error =
      4 * kEpsilon *
      (amplification * compute_term_magnitude() + problem->whitening.condition * score_rms);
  const double excess = negative_gradient.norm() - rounding_error;
  return excess <= 0 ? 0 : excess / score_rms;
}

}  // namespace huberfit
