// The state of a penalised fit: the active and nearly active columns, and the residuals.
#pragma once

#include "loss/loss.hpp"
#include "penalty/optimality.hpp"
#include "solvers/penalised/block_penalty.hpp"
#include "solvers/penalised/problem.hpp"

namespace huberfit {

// The coefficient of one standardised column, z = (column − mean)·inverse_scale.
struct Variable {
  Index id;  // column index in the design
  ColumnView column;
  double mean, inverse_scale;
  Index block_size;  // the variables that share a norm are adjacent in a working set
  bool is_nonnegative;
  double base_lasso = 0;  // the lasso's ℓ1 weight at the current alpha
  double lasso = 0;       // the effective ℓ1 weight; a concave penalty changes it from `base_lasso`
  double ridge = 0;
  double coef = 0;
  double negative_gradient = 0;  // of the loss: zᵀ·scores

  // Whether the objective has a kink at 0 along this coordinate, when the rest of its block is not
  // 0.
  bool has_kink() const { return is_nonnegative || (lasso > 0 && block_size == 1); }
  // For a block of one variable.
  double kkt_residual() const {
    return compute_kkt_residual(negative_gradient, coef, lasso, ridge, is_nonnegative);
  }
  double at(Index row) const { return (column.at(row) - mean) * inverse_scale; }

  // out = z
  void standardise(VectorOut out) const {
    out.setConstant(-mean * inverse_scale);
    column.add_to(inverse_scale, out.data());
  }
};

using VariableGroup = std::vector<Variable*>;

inline double count_stored_entries(const VariableGroup& group) {
  double count = 0;
  for (const Variable* variable : group) count += variable->column.size;
  return count;
}

// (y − location)/response_scale, whose initial mean |ψ| is near 1, which prevents overflow.
struct ScaledResponse {
  ScaledResponse(const PenalisedProblem& problem, VectorIn y, const Loss& loss, double tau);

  double location = 0, response_scale = 1;
  Vector values;
};

// Works in the units of a ScaledResponse.
class WorkingSet {
 public:
  // Borrows the problem and the loss. Starts with the unpenalised columns, and no slopes.
  WorkingSet(const PenalisedProblem& problem, VectorIn y, const Loss& loss, double tau);

  const PenalisedProblem& problem() const { return *problem_; }
  const Loss& loss() const { return *loss_; }
  double tau() const { return tau_; }
  double response_scale() const { return response_scale_; }
  double alpha() const { return alpha_; }
  const Vector& residuals() const { return residuals_; }
  const Vector& scores() const { return scores_; }  // w·ψ(r)

  // Pointers to variables are invalidated by screen_columns() and warm_start().
  bool contains(Index id) const { return slots_[id] >= 0; }
  Variable& operator[](Index id) { return variables_[slots_[id]]; }
  const std::vector<Variable>& variables() const { return variables_; }
  VariableGroup get_all_variables();
  VariableGroup get_zero_variables();

  // Import and export coefficients of the design's centred columns.
  void warm_start(VectorIn coef);
  void append_coefficients(std::vector<Index>& ids, std::vector<double>& values) const;

  // The standardised coefficients, in the order of variables().
  Vector get_coefficients() const;
  void set_coefficients(VectorIn coef);

  // The current penalty, in the order of variables().
  BlockPenalty make_block_penalty() const;
  // Whether some block has several variables.
  bool has_groups() const;

  void set_alpha(double alpha);
  void set_tau(double tau);
  void update_l1_weights();  // one stage of a concave penalty
  // `magnitude` is the norm of the block's penalised coefficients.
  void update_l1_weights(Variable& variable, double magnitude) const;

  // The smallest alpha at which the lasso keeps every penalised coefficient at zero.
  double compute_max_alpha();

  // Adds every column that could enter at alpha = `cutoff`, and removes the other zero variables.
  void screen_columns(double cutoff);

  // Whether every column outside the set is known to be optimal at zero.
  bool is_screening_valid() const;
  // Whether the set contains every column that can enter.
  bool is_complete() const { return std::ssize(variables_) == problem_->eligible_count; }

  double compute_violation(const Variable& variable, double kkt_residual) const;
  double compute_optimality(const VariableGroup& group) const;  // for blocks of one variable
  double compute_optimality() const;

  void multiply_transposed(const VariableGroup& group, VectorIn v,
                           VectorOut out) const;                                  // out = Zᵀ·v
  void multiply(const VariableGroup& group, VectorIn step, VectorOut out) const;  // out = Z·step
  void update_gradients(const VariableGroup& group);

  // Subtracts t·change from the residuals. The caller updates the coefficients and gradients.
  void update_residuals(VectorIn change, double t);

 private:
  void add_variables(Indices ids);
  void update_penalty_weights(Variable& variable) const;
  double compute_entry_alpha(std::span<const Variable> block) const;
  double compute_psi_rms(VectorIn scores) const;
  void update_scores();

  const PenalisedProblem* problem_;
  const Loss* loss_;
  double location_ = 0, response_scale_ = 1, tau_;
  double alpha_ = 0;
  double mean_abs_psi_ = 0;
  Vector residuals_, scores_;
  std::vector<Variable> variables_;
  std::vector<std::int32_t> slots_;  // each column's index in variables_, or −1

  Vector screened_scores_;
  double screened_bound_ = kInfinity;  // on the entry alpha of excluded columns, at the last screen

  mutable std::vector<ColumnView> column_buffer_;
  mutable std::vector<double> value_buffer_;
};

}  // namespace huberfit
