#include "solvers/penalised/dual_ascent/working_set_adapter.hpp"

#include <numeric>
#include <typeinfo>

#include "solvers/penalised/dual_ascent/dual_ascent.hpp"

namespace huberfit {
namespace {

// Standardised columns, stored by rows. Sparse ones are not centred, so that they keep their zeros.
class TransposedGroup {
 public:
  TransposedGroup(std::span<Variable* const> group, Index rows)
      : starts_(rows + 2), means_(group.size()) {
    const auto get_row = [](const ColumnView& column, Index k) {
      return column.rows ? column.rows[k] : k;
    };
    for (const Variable* v : group) {
      for (Index k = 0; k < v->column.size; ++k) ++starts_[get_row(v->column, k) + 2];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    indices_.resize(starts_.back());
    values_.resize(starts_.back());
    for (Index j = 0; j < means_.size(); ++j) {
      const Variable& v = *group[j];
      const double centre = v.column.rows ? 0 : v.mean;
      means_[j] = (v.mean - centre) * v.inverse_scale;
      for (Index k = 0; k < v.column.size; ++k) {
        const auto offset = starts_[get_row(v.column, k) + 1]++;
        indices_[offset] = j;
        values_[offset] = (v.column.values[k] - centre) * v.inverse_scale;
      }
    }
  }

  const Vector& means() const { return means_; }
  CompressedMatrix matrix() const {
    return {std::ssize(starts_) - 2, means_.size(),   Order::rows,
            starts_.data(),          indices_.data(), values_.data()};
  }

 private:
  std::vector<std::int64_t> starts_;
  std::vector<std::int32_t> indices_;
  Vector values_, means_;
};

}  // namespace

bool DualAscentAdapter::is_applicable(const WorkingSet& set) {
  const auto has_base_weight = [](const Variable& v) { return v.lasso == v.base_lasso; };
  const Loss &loss = set.loss(), &huber = get_huber_loss();
  return typeid(loss) == typeid(huber) && !set.problem().is_bounded() &&
         std::ranges::all_of(set.variables(), has_base_weight);
}

int DualAscentAdapter::minimise(WorkingSet& set, double tolerance, int max_iterations) {
  const VariableGroup variables = set.get_all_variables();
  const bool intercept = set.problem().columns.design().has_intercept();
  const Index rows = set.residuals().size(), size = std::ssize(variables);
  const TransposedGroup slopes({variables.begin() + intercept, variables.end()}, rows);
  const SparseDesign design(slopes.matrix(), intercept, set.problem().weights);
  Vector lasso(size), ridge(size);
  for (Index k = 0; k < size; ++k) lasso[k] = variables[k]->lasso, ridge[k] = variables[k]->ridge;
  const DualAscentProblem problem(design, set.problem().weights, lasso, ridge);

  DualAscentTargets targets{Vector(rows), Vector::Constant(rows, -set.tau()),
                            Vector::Constant(rows, set.tau())};
  Vector coef = set.get_coefficients();
  set.multiply(variables, coef, targets.y);
  targets.y += set.residuals();
  const auto shift_intercept = [&](double sign) {
    if (intercept) coef[0] += sign * slopes.means().dot(coef.tail(size - 1));
  };
  shift_intercept(-1);
  const DualAscentFit fit = solve_dual_ascent(problem, targets, tolerance / 2, max_iterations,
                                              {design.centre_coef(coef), dual_curvature_});
  dual_curvature_ = fit.dual_curvature;
  coef = design.uncentre_coef(fit.coef);
  shift_intercept(1);
  if (fit.optimality < std::max(set.compute_optimality(), 1.0)) set.set_coefficients(coef);
  return fit.sweeps;
}

}  // namespace huberfit
