// A fold's penalty with a quadratic model of its loss, in the standardised columns and the units of
// ScaledResponse. The Hessian starts as a multiple of a Gram matrix and takes a BFGS update at each
// step.
#pragma once

#include "solvers/penalised/block_penalty.hpp"
#include "solvers/penalised/tall/fold_pass.hpp"

namespace huberfit {

struct ModelPoint {
  Vector coef, negative_gradient;
  // As in FoldSums, but `unclipped_fraction` is never 0.
  double unclipped_fraction = 0, mean_abs_psi = 0, median_abs_residual = 0;
  double optimality = 0;
  bool converged = false;
};

class GramModel {
 public:
  // Borrows the problem. `gram` is the mean of x·xᵀ over the rows of all the folds.
  GramModel(const PenalisedProblem& problem, const Matrix& gram, double response_scale);

  // Convert between the model's coefficients and those of the design's centred columns.
  Vector convert_to_design_coef(const Vector& coef) const;
  Vector convert_from_design_coef(const Vector& coef) const;

  void set_alpha(double alpha);
  double min_l1_weight() const { return min_l1_weight_; }
  ModelPoint make_measured_point(const Vector& coef, const FoldSums& sums) const;

  // The objective's slopes at the two ends of a step, with the penalty replaced by its chord.
  std::pair<double, double> compute_end_slopes(const ModelPoint& start,
                                               const ModelPoint& end) const;

  // Each updates the Hessian for the point `current`.
  void rescale_hessian(const ModelPoint& current);
  void apply_bfgs_update(const ModelPoint& start, const ModelPoint& current);
  void set_hessian(const Matrix& design_hessian, const ModelPoint& current);

  // Moves `point` and its gradient to the model's minimum. Returns false if that fails to converge.
  bool minimise(ModelPoint& point, double tolerance) const;

 private:
  Matrix standardise_gram(const Matrix& gram) const;
  double compute_optimality(const ModelPoint& point) const;
  void sweep(ModelPoint& point) const;
  void update_group(Indices block, ModelPoint& point) const;
  void set_coefficient(Index j, double value, ModelPoint& point) const;
  void take_newton_step(ModelPoint& point) const;

  const PenalisedProblem& problem_;
  const Matrix& gram_;
  double response_scale_, min_l1_weight_ = 0;
  Vector inverse_scales_;
  BlockPenalty penalty_;
  Matrix hessian_;
  double unclipped_fraction_ = 1;  // at the Hessian's last update
};

}  // namespace huberfit
