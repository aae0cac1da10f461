#include "solvers/penalised/problem.hpp"

#include "design/standardisation.hpp"

namespace huberfit {

PenalisedProblem::PenalisedProblem(const ColumnCache& columns, Weights counts, Penalty penalty_spec)
    : columns(columns), penalty(std::move(penalty_spec)) {
  const Design& design = columns.design();
  weights = normalise_weights(counts, design.rows());
  Standardisation standardisation = compute_standardisation(design, weights);
  means = std::move(standardisation.means);
  scales = std::move(standardisation.scales);
  inverse_l1_weights.setZero(design.cols());
  for (Index j = 0; j < design.cols(); ++j) {
    const double v = get_penalty_factor(j);
    if (v == kInfinity) scales[j] = 0;
    if (scales[j] == 0) continue;
    ++eligible_count;
    if (v * penalty.lasso == 0) {
      unpenalised.push_back(j);
    } else {
      inverse_l1_weights[j] = 1 / (v * penalty.lasso * (penalty.standardise ? scales[j] : 1));
    }
  }
  if (!penalty.groups.empty() && penalty.lasso > 0) make_groups();
  Vector standardised_weights = inverse_l1_weights.cwiseProduct(scales);
  reduce_to_block_norms(standardised_weights);
  max_inverse_l1_weight = standardised_weights.maxCoeff();
  if (columns.quantised_design())
    multipliers_ = columns.quantised_design()->compute_multipliers(inverse_l1_weights);
}

void PenalisedProblem::make_groups() {
  std::vector<std::vector<Index>> members(std::ranges::max(penalty.groups) + 1);
  for (Index j = 0; j < scales.size(); ++j) members[penalty.groups[j]].push_back(j);
  group_ids_.assign(scales.size(), -1);
  root_group_sizes_.resize(scales.size());
  for (std::vector<Index>& group : members) {
    for (const Index j : group) root_group_sizes_[j] = std::sqrt(group.size());
    std::erase_if(group, [&](Index j) { return inverse_l1_weights[j] == 0; });
    for (const Index j : group) group_ids_[j] = groups_.size();
    if (!group.empty()) groups_.append(group);
  }
  inverse_l1_weights.array() /= root_group_sizes_.array();
}

void PenalisedProblem::reduce_to_block_norms(VectorOut values) const {
  for (Index g = 0; g < groups_.size(); ++g) {
    double sum = 0;
    for (const Index j : groups_[g]) sum += values[j] * values[j], values[j] = 0;
    values[groups_[g].front()] = std::sqrt(sum);
  }
}

double PenalisedProblem::get_penalty_factor(Index j) const {
  if (j == 0 && columns.design().has_intercept()) return 0;
  return penalty.factors.size() ? penalty.factors[j] : 1;
}

PenalisedProblem::PenaltyWeights PenalisedProblem::compute_penalty_weights(Index j,
                                                                           double alpha) const {
  if (scales[j] == 0) return {0, 0};
  const double penalty_scale = get_penalty_scale(j),
               strength = alpha * get_penalty_factor(j) * penalty_scale;
  const double root_group_size = has_groups() ? root_group_sizes_[j] : 1;
  return {strength * penalty.lasso * root_group_size, strength * penalty.ridge * penalty_scale};
}

double PenalisedProblem::find_kkt_violators(VectorIn scores, double cutoff,
                                            std::vector<Index>& violators) const {
  const Design& design = columns.design();
  // Centring the scores centres every column.
  const Vector centred = scores - (design.has_intercept() ? scores.sum() : 0) * weights;
  const QuantisedDesign* quantised = columns.quantised_design();
  if (quantised && !has_groups()) {
    quantised->find_candidates(centred, multipliers_, is_bounded(), cutoff, violators);
    return cutoff;
  }
  Vector entry_alphas(design.cols());
  if (quantised) {
    quantised->bound_entry_alphas(centred, multipliers_, is_bounded(), entry_alphas);
  } else {
    design.multiply_transposed(centred, entry_alphas);
    for (Index j = 0; j < design.cols(); ++j)
      entry_alphas[j] = inverse_l1_weights[j] * get_entry_gradient(entry_alphas[j]);
  }
  reduce_to_block_norms(entry_alphas);
  double bound = 0;
  for (Index j = 0; j < design.cols(); ++j) {
    if (entry_alphas[j] < cutoff) {
      bound = std::max(bound, entry_alphas[j]);
    } else if (inverse_l1_weights[j] > 0) {
      violators.push_back(j);
    }
  }
  return bound;
}

}  // namespace huberfit
