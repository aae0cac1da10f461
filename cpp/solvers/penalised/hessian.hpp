// The factored Hessian of the active variables, Zᵀ·diag(w·ψ′)·Z + ridge, reused between steps.
//
// Under Huber's loss it changes only when a variable enters or leaves, or a residual crosses τ. It
// is left stale while the extra steps cost less than an update.
#pragma once

#include "linalg/cholesky_update.hpp"
#include "solvers/penalised/working_set.hpp"

namespace huberfit {

// Zᵀ·diag(curvature)·Z for the standardised columns of `group`.
Matrix compute_loss_hessian(const WorkingSet& set, const VariableGroup& group,
                            const Vector& curvature);

class ActiveHessian {
 public:
  const VariableGroup& members() const { return members_; }
  auto lower() const { return factor_.lower(); }

  // Whether the factor has more than 3 unclipped rows per member.
  bool is_well_determined() const { return (curvature_.array() > 0).count() > 3 * factor_.size(); }

  // Sets the members to the non-zero variables of `set`. Call it after every change to `set`.
  void attach(WorkingSet& set);

  // Updates the factor for the current residuals and ridge if that saves time, or if
  // `force_update`.
  void refresh(const WorkingSet& set, bool force_update);
  void rebuild(const WorkingSet& set);

  // Writes to `row` the row that `variable` would add to the factor; returns its diagonal entry.
  double compute_border_row(const WorkingSet& set, const Variable& variable, VectorOut row);
  void append(Variable& variable, VectorIn row, double diagonal);
  void remove(Index k);

 private:
  bool update_rows(Indices rows);

  UpdatedCholesky factor_;
  VariableGroup members_;
  std::vector<Index> ids_;
  Vector curvature_;  // w·ψ′ at the factor's last update
  Vector scratch_;
  double alpha_ = 0;              // the alpha of the factor's ridge
  double stale_factor_cost_ = 0;  // the cost of the steps taken with a stale factor
};

}  // namespace huberfit
