#include "solvers/penalised/working_set.hpp"

#include "stats/median.hpp"

namespace huberfit {
namespace {

// Scaled residuals are clamped to this bound; beyond it they are always clipped, so ψ is unchanged.
constexpr double kMaxScaledResidual = 1e100;

// Calls visit(span) for each block of `variables`.
template <class Variables, class Visitor>
void visit_variable_blocks(Variables& variables, Visitor visit) {
  for (std::size_t k = 0; k < variables.size(); k += variables[k].block_size)
    visit(std::span(&variables[k], variables[k].block_size));
}

// ‖get_value(variable)‖₂ over a block.
template <class Getter>
double compute_variable_norm(std::span<const Variable> block, Getter get_value) {
  double norm = std::abs(get_value(block.front()));
  for (const Variable& variable : block.subspan(1)) norm = std::hypot(norm, get_value(variable));
  return norm;
}

}  // namespace

ScaledResponse::ScaledResponse(const PenalisedProblem& problem, VectorIn y, const Loss& loss,
                               double tau) {
  if (problem.columns.design().has_intercept())
    location = QuantileSelector().median(y, problem.weights);
  values = y.array() - location;
  loss.psi(values, tau, values);
  const double mean_abs_psi = problem.weights.dot(values.cwiseAbs());
  if (mean_abs_psi > 0) response_scale = std::ldexp(1.0, std::ilogb(mean_abs_psi));
  values =
      ((y.array() - location) / response_scale).min(kMaxScaledResidual).max(-kMaxScaledResidual);
}

WorkingSet::WorkingSet(const PenalisedProblem& problem, VectorIn y, const Loss& loss, double tau)
    : problem_(&problem), loss_(&loss), scores_(y.size()), slots_(problem.scales.size(), -1) {
  ScaledResponse response(problem, y, loss, tau);
  location_ = response.location, response_scale_ = response.response_scale,
  tau_ = tau / response_scale_;
  residuals_ = std::move(response.values);
  update_scores();
  add_variables(problem.unpenalised);
}

VariableGroup WorkingSet::get_all_variables() {
  VariableGroup group(variables_.size());
  for (std::size_t k = 0; k < group.size(); ++k) group[k] = &variables_[k];
  return group;
}

VariableGroup WorkingSet::get_zero_variables() {
  VariableGroup group;
  group.reserve(variables_.size());
  for (Variable& variable : variables_) {
    if (variable.coef == 0) group.push_back(&variable);
  }
  return group;
}

void WorkingSet::add_variables(Indices ids) {
  const std::size_t previous_count = variables_.size();
  for (const Index id : ids) {
    if (slots_[id] >= 0) continue;
    const Indices block = problem_->get_block(id);
    for (const Index j : block) {
      const auto& [column, offset] = problem_->columns[j];
      slots_[j] = variables_.size();
      variables_.push_back({j, column, offset + problem_->means[j], 1 / problem_->scales[j],
                            std::ssize(block), problem_->is_nonnegative(j)});
      update_penalty_weights(variables_.back());
    }
  }
  VariableGroup added;
  for (std::size_t k = previous_count; k < variables_.size(); ++k) added.push_back(&variables_[k]);
  update_gradients(added);
}

void WorkingSet::warm_start(VectorIn coef) {
  std::vector<Index> ids;
  for (Index j = 0; j < coef.size(); ++j) {
    if (coef[j] != 0 && problem_->scales[j] > 0) ids.push_back(j);
  }
  add_variables(ids);
  Vector target = Vector::Zero(variables_.size());
  for (const Index j : ids) target[slots_[j]] = coef[j] * problem_->scales[j] / response_scale_;
  if (problem_->columns.design().has_intercept()) {
    target[slots_[0]] = (coef[0] - location_ + problem_->means.dot(coef)) / response_scale_;
  }
  set_coefficients(target);
}

Vector WorkingSet::get_coefficients() const {
  Vector coef(variables_.size());
  for (Index k = 0; k < coef.size(); ++k) coef[k] = variables_[k].coef;
  return coef;
}

void WorkingSet::set_coefficients(VectorIn coef) {
  const VariableGroup group = get_all_variables();
  Vector change(residuals_.size());
  multiply(group, coef - get_coefficients(), change);
  for (Index k = 0; k < coef.size(); ++k) variables_[k].coef = coef[k];
  update_residuals(change, 1);
  update_gradients(group);
}

void WorkingSet::append_coefficients(std::vector<Index>& ids, std::vector<double>& values) const {
  const std::size_t first = values.size();
  const bool intercept = problem_->columns.design().has_intercept();
  double shift = 0;
  for (const Variable& variable : variables_) {
    if (variable.coef == 0 && !(intercept && variable.id == 0)) continue;
    ids.push_back(variable.id);
    values.push_back(variable.coef * variable.inverse_scale * response_scale_);
    shift += values.back() * problem_->means[variable.id];
  }
  if (intercept) values[first] += location_ - shift;
}

void WorkingSet::update_penalty_weights(Variable& variable) const {
  const auto [lasso, ridge] = problem_->compute_penalty_weights(variable.id, alpha_);
  variable.lasso = variable.base_lasso = lasso / response_scale_;
  variable.ridge = ridge;
}

BlockPenalty WorkingSet::make_block_penalty() const {
  const Index size = std::ssize(variables_);
  BlockPenalty penalty{Vector(size), Vector(size), {}, size};
  std::vector<Index> block;
  for (Index k = 0; k < size; ++k) {
    const Variable& variable = variables_[k];
    penalty.lasso[k] = variable.lasso, penalty.ridge[k] = variable.ridge;
    if (variable.is_nonnegative) penalty.first_nonnegative = std::min(penalty.first_nonnegative, k);
    block.push_back(k);
    if (std::ssize(block) < variable.block_size) continue;
    penalty.blocks.append(block);
    block.clear();
  }
  return penalty;
}

bool WorkingSet::has_groups() const {
  return problem_->has_groups() &&
         std::ranges::any_of(variables_, [](const Variable& v) { return v.block_size > 1; });
}

void WorkingSet::set_alpha(double alpha) {
  alpha_ = alpha;
  for (Variable& variable : variables_) update_penalty_weights(variable);
}

void WorkingSet::set_tau(double tau) {
  tau_ = tau / response_scale_;
  screened_bound_ = kInfinity;
  update_scores();
  update_gradients(get_all_variables());
}

void WorkingSet::update_l1_weights() {
  visit_variable_blocks(variables_, [&](std::span<Variable> block) {
    const double magnitude = compute_variable_norm(
        block, [&](const Variable& v) { return problem_->get_penalty_scale(v.id) * v.coef; });
    for (Variable& variable : block) update_l1_weights(variable, magnitude);
  });
}

void WorkingSet::update_l1_weights(Variable& variable, double magnitude) const {
  const double penalty_scale = problem_->get_penalty_scale(variable.id);
  variable.lasso =
      penalty_scale * compute_concave_l1_weight(problem_->penalty.shape,
                                                variable.base_lasso / penalty_scale, magnitude);
}

double WorkingSet::compute_entry_alpha(std::span<const Variable> block) const {
  return response_scale_ * compute_variable_norm(block, [&](const Variable& v) {
           return problem_->inverse_l1_weights[v.id] / v.inverse_scale *
                  problem_->get_entry_gradient(v.negative_gradient);
         });
}

double WorkingSet::compute_max_alpha() {
  std::vector<Index> violators;
  // Without quantisation the bound is exact.
  if (!problem_->columns.quantised_design()) {
    const double max_alpha =
        response_scale_ * problem_->find_kkt_violators(scores_, kInfinity, violators);
    return max_alpha > kGradientNoise * response_scale_ * problem_->max_inverse_l1_weight *
                           compute_psi_rms(scores_)
               ? max_alpha
               : 0;
  }
  // No column can enter above max_inverse_l1_weight·‖ψ‖. Lower the cutoff until one enters.
  const double upper_bound =
      response_scale_ * problem_->max_inverse_l1_weight * compute_psi_rms(scores_);
  double max_alpha = 0;
  for (double cutoff = upper_bound; cutoff > kGradientNoise * upper_bound;) {
    violators.clear();
    problem_->find_kkt_violators(scores_, cutoff / response_scale_, violators);
    add_variables(violators);
    visit_variable_blocks(variables_, [&](std::span<const Variable> block) {
      max_alpha = std::max(max_alpha, compute_entry_alpha(block));
    });
    if (max_alpha >= cutoff) break;
    cutoff = std::max(max_alpha, cutoff * 0.6);
  }
  return max_alpha;
}

void WorkingSet::screen_columns(double cutoff) {
  std::vector<Index> violators;
  // Once the set contains most columns, including the remainder costs less than screening them.
  if (!problem_->columns.quantised_design() &&
      2 * std::ssize(variables_) > problem_->eligible_count)
    cutoff = 0;
  screened_bound_ =
      response_scale_ * problem_->find_kkt_violators(scores_, cutoff / response_scale_, violators);
  add_variables(violators);
  visit_variable_blocks(variables_, [&](std::span<const Variable> block) {
    if (problem_->inverse_l1_weights[block.front().id] == 0) return;
    if (std::ranges::any_of(block, [](const Variable& v) { return v.coef != 0; })) return;
    const double entry_alpha = compute_entry_alpha(block);
    if (entry_alpha >= cutoff) return;
    screened_bound_ = std::max(screened_bound_, entry_alpha);
    for (const Variable& variable : block) slots_[variable.id] = -1;
  });
  std::erase_if(variables_, [&](const Variable& variable) { return !contains(variable.id); });
  for (std::size_t k = 0; k < variables_.size(); ++k) slots_[variables_[k].id] = k;
  screened_scores_ = scores_.head(is_complete() ? 0 : scores_.size());
}

bool WorkingSet::is_screening_valid() const {
  if (is_complete()) return true;
  if (screened_bound_ > alpha_) return false;
  // Cauchy–Schwarz bounds the change in a gradient since the last screen.
  return screened_bound_ + response_scale_ * problem_->max_inverse_l1_weight *
                               compute_psi_rms(scores_ - screened_scores_) <=
         alpha_;
}

// The weighted root mean square of ψ, from w·ψ.
double WorkingSet::compute_psi_rms(VectorIn scores) const {
  const auto weights = problem_->weights.array().max(std::numeric_limits<double>::min());
  return std::sqrt((scores.array().square() / weights).sum());
}

double WorkingSet::compute_violation(const Variable& variable, double kkt_residual) const {
  // The residual of an unpenalised variable is relative to the smallest positive ℓ1 weight.
  const double l1_weight = variable.base_lasso > 0
                               ? variable.base_lasso
                               : alpha_ / (response_scale_ * problem_->max_inverse_l1_weight);
  return compute_kkt_violation(kkt_residual, l1_weight, mean_abs_psi_);
}

double WorkingSet::compute_optimality(const VariableGroup& group) const {
  double max_violation = 0;
  for (const Variable* variable : group) {
    max_violation = std::max(compute_violation(*variable, variable->kkt_residual()), max_violation);
  }
  return max_violation;
}

double WorkingSet::compute_optimality() const {
  double max_violation = std::isfinite(mean_abs_psi_) ? 0 : kInfinity;
  Vector group_residuals(has_groups() ? variables_.size() : 0);
  if (group_residuals.size()) {
    for (Index k = 0; k < group_residuals.size(); ++k)
      group_residuals[k] = variables_[k].negative_gradient;
    group_residuals =
        make_block_penalty().compute_kkt_residuals(get_coefficients(), group_residuals);
  }
  for (Index k = 0; k < std::ssize(variables_); ++k) {
    const Variable& variable = variables_[k];
    const double kkt_residual =
        variable.block_size > 1 ? group_residuals[k] : variable.kkt_residual();
    max_violation = std::max(max_violation, compute_violation(variable, kkt_residual));
  }
  return max_violation;
}

void WorkingSet::multiply_transposed(const VariableGroup& group, VectorIn v, VectorOut out) const {
  column_buffer_.clear();
  for (const Variable* variable : group) column_buffer_.push_back(variable->column);
  dot_columns(column_buffer_, v.data(), out.data());
  const double total = v.sum();
  for (Index k = 0; k < std::ssize(group); ++k) {
    out[k] = (out[k] - group[k]->mean * total) * group[k]->inverse_scale;
  }
}

void WorkingSet::multiply(const VariableGroup& group, VectorIn step, VectorOut out) const {
  column_buffer_.clear();
  value_buffer_.clear();
  double shift = 0;
  for (Index k = 0; k < std::ssize(group); ++k) {
    if (step[k] == 0) continue;
    column_buffer_.push_back(group[k]->column);
    value_buffer_.push_back(step[k] * group[k]->inverse_scale);
    shift += value_buffer_.back() * group[k]->mean;
  }
  out.setConstant(-shift);
  add_columns(column_buffer_, value_buffer_.data(), out.data());
}

void WorkingSet::update_gradients(const VariableGroup& group) {
  value_buffer_.resize(group.size());
  multiply_transposed(group, scores_, Vector::Map(value_buffer_.data(), value_buffer_.size()));
  for (std::size_t k = 0; k < group.size(); ++k) group[k]->negative_gradient = value_buffer_[k];
}

void WorkingSet::update_residuals(VectorIn change, double t) {
  residuals_ -= t * change;
  update_scores();
}

void WorkingSet::update_scores() {
  loss_->compute_scores(residuals_, problem_->weights, tau_, scores_);
  mean_abs_psi_ = scores_.lpNorm<1>();
}

}  // namespace huberfit
