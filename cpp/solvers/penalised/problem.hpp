// The part of a penalised fit that depends on neither y nor τ. A fold is a vector of weights.
#pragma once

#include "penalty/partition.hpp"
#include "penalty/penalty.hpp"
#include "solvers/penalised/column_cache.hpp"

namespace huberfit {

// Immutable. The solvers always work on standardised columns, so that their steps and
// tolerances have no units; a penalty on the raw coefficients is rescaled accordingly.
struct PenalisedProblem {
  // Borrows the columns. Throws if X is not finite.
  PenalisedProblem(const ColumnCache& columns, Weights weights, Penalty penalty);

  // 0 for the intercept.
  double get_penalty_factor(Index j) const;

  bool is_bounded() const { return penalty.first_nonnegative.has_value(); }
  bool is_nonnegative(Index j) const { return is_bounded() && j >= *penalty.first_nonnegative; }
  // The part of a negative gradient that can move a zero slope.
  double get_entry_gradient(double negative_gradient) const {
    return is_bounded() ? std::max(negative_gradient, 0.0) : std::abs(negative_gradient);
  }

  bool has_groups() const { return !group_ids_.empty(); }
  // The columns that share a norm with column j and can enter. Without groups it is a view of `j`.
  Indices get_block(const Index& j) const {
    return has_groups() && group_ids_[j] >= 0 ? groups_[group_ids_[j]] : Indices(&j, 1);
  }

  // The factor that converts a standardised coefficient to the one that is penalised.
  double get_penalty_scale(Index j) const { return penalty.standardise ? 1 : 1 / scales[j]; }
  // The ℓ1 and ridge weights of standardised coefficient j.
  struct PenaltyWeights {
    double lasso, ridge;
  };
  PenaltyWeights compute_penalty_weights(Index j, double alpha) const;

  // Appends to `violators` a column of each block that may enter at alpha = `cutoff`.
  // Returns an upper bound on the entry alpha of all other columns.
  double find_kkt_violators(VectorIn scores, double cutoff, std::vector<Index>& violators) const;

  const ColumnCache& columns;
  Penalty penalty;
  Vector weights;  // sum to 1
  Vector means;    // 0 without an intercept
  Vector scales;   // root mean squares about the means; 0 for a column that cannot enter
  // A block enters at alpha = ‖inverse_l1_weights∘Xᵀ·scores‖₂; 0 for a column with no ℓ1 term.
  Vector inverse_l1_weights;
  double max_inverse_l1_weight;    // the largest norm of a block's, for standardised columns
  std::vector<Index> unpenalised;  // the columns that can enter and have no ℓ1 term
  Index eligible_count = 0;        // the number of columns that can enter

 private:
  void make_groups();
  // Replaces the values of each block by their norm, in its first column, and zeros.
  void reduce_to_block_norms(VectorOut values) const;

  QuantisedDesign::Multipliers multipliers_;
  Partition groups_;
  std::vector<Index> group_ids_;  // each column's index in groups_, or −1
  Vector root_group_sizes_;       // per column; counts the columns that cannot enter too
};

}  // namespace huberfit
