#include "solvers/penalised/hessian.hpp"

#include "base/parallel.hpp"
#include "linalg/cholesky.hpp"

namespace huberfit {
namespace {

// Added to the diagonal. Where the Hessian is singular (more variables than unclipped rows), the
// step then runs along its null space until the line search meets a breakpoint, like a simplex
// pivot.
constexpr double kHessianDamping = 1e-11;

// Adapts a group of standardised columns to Design, for its blocked compute_gram().
class GroupDesign final : public Design {
 public:
  GroupDesign(const WorkingSet& set, const VariableGroup& group)
      : Design(set.residuals().size(), group.size(), false), set_(set), group_(group) {}

  void multiply(VectorIn coef, VectorOut out) const override { set_.multiply(group_, coef, out); }
  void multiply_transposed(VectorIn v, VectorOut out) const override {
    set_.multiply_transposed(group_, v, out);
  }
  void copy_column(Index j, VectorOut out) const override { group_[j]->standardise(out); }
  void copy_rows(Indices indices, RowMatrixOut out) const override {
    for (Index j = 0; j < cols(); ++j) {
      const Variable variable = *group_[j];
      for (Index k = 0; k < std::ssize(indices); ++k) out(k, j) = variable.at(indices[k]);
    }
  }

 private:
  const WorkingSet& set_;
  const VariableGroup& group_;
};

void compute_weighted_curvature(const WorkingSet& set, Vector& out) {
  out.resize(set.residuals().size());
  set.loss().curvature(set.residuals(), set.tau(), out);
  out.array() *= set.problem().weights.array();
}

// out = curvature∘z; returns Σ curvature·z².
double compute_weighted_column(const Variable& variable, const Vector& curvature, Vector& out) {
  out = -variable.mean * variable.inverse_scale * curvature;
  variable.column.add_to(variable.inverse_scale, curvature.data(), out.data());
  return (variable.column.dot(out.data()) - variable.mean * out.sum()) * variable.inverse_scale;
}

}  // namespace

Matrix compute_loss_hessian(const WorkingSet& set, const VariableGroup& group,
                            const Vector& curvature) {
  const Index size = std::ssize(group);
  if (4 * count_stored_entries(group) > size * curvature.size())
    return GroupDesign(set, group).compute_gram(curvature);
  // By columns, the cost is proportional to the stored entries.
  Matrix hessian(size, size);
  Vector weighted_column;
  for (VariableGroup remaining = group; !remaining.empty(); remaining.erase(remaining.begin())) {
    check_interrupt();
    compute_weighted_column(*remaining.front(), curvature, weighted_column);
    const Index count = std::ssize(remaining);
    set.multiply_transposed(remaining, weighted_column, hessian.col(size - count).tail(count));
    hessian.row(size - count).tail(count - 1) = hessian.col(size - count).tail(count - 1);
  }
  return hessian;
}

void ActiveHessian::attach(WorkingSet& set) {
  members_.resize(ids_.size());
  for (Index k = std::ssize(ids_) - 1; k >= 0; --k) {
    members_[k] = set.contains(ids_[k]) ? &set[ids_[k]] : nullptr;
    if (!members_[k] || members_[k]->coef == 0) remove(k);
  }
  const auto is_nonzero = [](const Variable& variable) { return variable.coef != 0; };
  if (curvature_.size() && std::ranges::count_if(set.variables(), is_nonzero) == std::ssize(ids_)) {
    return;
  }
  members_.clear();
  ids_.clear();
  for (Variable* variable : set.get_all_variables()) {
    if (!is_nonzero(*variable)) continue;
    members_.push_back(variable);
    ids_.push_back(variable->id);
  }
  rebuild(set);
}

void ActiveHessian::rebuild(const WorkingSet& set) {
  compute_weighted_curvature(set, curvature_);
  alpha_ = set.alpha();
  stale_factor_cost_ = 0;
  const Index size = std::ssize(members_);
  for (double damping = kHessianDamping; damping < 1; damping *= 100) {
    MatrixOut hessian = factor_.reset(size);
    if (size == 0) return;
    hessian = compute_loss_hessian(set, members_, curvature_);
    for (Index j = 0; j < size; ++j) hessian(j, j) += members_[j]->ridge + damping;
    if (factor_cholesky(hessian)) return;
  }
}

void ActiveHessian::refresh(const WorkingSet& set, bool force_update) {
  compute_weighted_curvature(set, scratch_);
  std::vector<Index> changed;
  Index unclipped_count = 0;
  for (Index i = 0; i < scratch_.size(); ++i) {
    if (scratch_[i] != curvature_[i]) changed.push_back(i);
    unclipped_count += scratch_[i] > 0;
  }
  const bool is_ridge_stale = set.problem().penalty.ridge > 0 && alpha_ != set.alpha();
  if (changed.empty() && !is_ridge_stale) return;

  // Costs in multiply-adds.
  const double size = members_.size(), stored = count_stored_entries(members_);
  const double step_cost = 2 * stored + size * size + 8 * scratch_.size();
  const double rebuild_cost = size * (stored / 4 + 4 * scratch_.size() + size * size / 10);
  const double update_cost = changed.size() * size * (size + 150);

  const bool ridge_is_far =
      is_ridge_stale && !(alpha_ < 2 * set.alpha() && set.alpha() < 2 * alpha_);
  if (rebuild_cost <= step_cost + stale_factor_cost_ || (ridge_is_far && force_update))
    return rebuild(set);
  // With few unclipped rows per variable, each row changes the Hessian substantially.
  const bool update = force_update || 3 * size > unclipped_count ||
                      update_cost <= 2 * step_cost + stale_factor_cost_;
  if (update && (update_cost > rebuild_cost || !update_rows(changed))) return rebuild(set);
  if (is_ridge_stale || !update) {
    stale_factor_cost_ += step_cost / 2;
  } else {
    stale_factor_cost_ = 0;
  }
}

// Applies a rank-one update for each of `rows`, whose new curvatures are in scratch_.
bool ActiveHessian::update_rows(Indices rows) {
  Vector row(members_.size());
  // Updates precede downdates, so that the matrix stays positive definite in between.
  for (const double sign : {1.0, -1.0}) {
    for (const Index i : rows) {
      const double curvature_change = sign * (scratch_[i] - curvature_[i]);
      if (curvature_change <= 0) continue;
      if (row.size() > 200) check_interrupt();
      for (Index k = 0; k < row.size(); ++k) row[k] = members_[k]->at(i);
      row *= std::sqrt(curvature_change);
      if (!factor_.update(row, sign)) return false;
    }
  }
  curvature_.swap(scratch_);
  return true;
}

double ActiveHessian::compute_border_row(const WorkingSet& set, const Variable& variable,
                                         VectorOut row) {
  // Equal columns must get equal ridges, so the new variable's ridge is taken at alpha_ too.
  const double ridge = variable.ridge > 0 ? variable.ridge * (alpha_ / set.alpha()) : 0;
  const double diagonal = compute_weighted_column(variable, curvature_, scratch_);
  set.multiply_transposed(members_, scratch_, row);
  if (row.size()) solve_lower(lower(), row);
  return std::sqrt(std::max(diagonal - row.squaredNorm(), 0.0) + ridge + kHessianDamping);
}

void ActiveHessian::append(Variable& variable, VectorIn row, double diagonal) {
  factor_.append(row, diagonal);
  members_.push_back(&variable);
  ids_.push_back(variable.id);
}

void ActiveHessian::remove(Index k) {
  factor_.remove(k);
  members_.erase(members_.begin() + k);
  ids_.erase(ids_.begin() + k);
}

}  // namespace huberfit
