// Coordinate descent runs on a quadratic model of the loss, so an update touches only the rows that
// its column stores and never calls the loss.
#include "solvers/penalised/coordinate_descent.hpp"

#include <numeric>

#include "base/parallel.hpp"
#include "optimize/anderson.hpp"
#include "solvers/penalised/hessian.hpp"
#include "solvers/penalised/proximal_newton.hpp"

namespace huberfit {
namespace {

// With an intercept, columns are centred by the curvature's weights. The intercept then separates
// from the rest, and the centring is one deferred scalar, so sparse columns stay sparse.
class CoordinateModel {
 public:
  CoordinateModel(WorkingSet& set, const BlockPenalty& penalty, const Vector& curvature,
                  const Vector& coef)
      : set_(set),
        penalty_(penalty),
        variables_(set.get_all_variables()),
        first_slope_(set.problem().columns.design().has_intercept()),
        curvature_(curvature),
        curvature_sum_(std::max(curvature_.sum(), kMinCurvature)),
        coef_(coef),
        origin_(coef),
        centres_(Vector::Zero(coef_.size())),
        hessian_diagonal_(Vector::Zero(coef_.size())),
        change_(curvature_.size()) {
    if (set.has_groups()) {
      step_curvatures_.setOnes(coef_.size());
      block_buffers_.resize(coef_.size(), 4);
    }
    scores_ = set.scores();
    shift_ = first_slope_ ? -scores_.sum() / curvature_sum_ : 0;
  }

  // Sweeps until no coordinate is more than `tolerance` from optimal; returns the sweeps made.
  int minimise(double tolerance, int max_iterations) {
    std::vector<Index> all_blocks(penalty_.blocks.size() - first_slope_), active;
    std::iota(all_blocks.begin(), all_blocks.end(), first_slope_);
    int sweeps = 1;
    for (; sweep(all_blocks) > tolerance && sweeps < max_iterations; ++sweeps) {
      active = all_blocks;
      std::erase_if(active, [&](Index b) {
        return std::ranges::all_of(penalty_.blocks[b], [&](Index k) { return coef_[k] == 0; });
      });
      Anderson anderson(kMemory, 1e-10);
      Vector previous_coef, previous_change;
      for (int count = 1; sweeps + 1 < max_iterations; ++count) {
        ++sweeps;
        previous_coef = coef_;
        if (sweep(active) <= tolerance) break;
        anderson.record_iterate(previous_change, coef_ - previous_coef);
        previous_change = coef_ - previous_coef;
        if (count % (kMemory + 1) != 0) continue;
        try_extrapolation(previous_coef + anderson.compute_step());
        anderson.reset();
        if (set_.has_groups()) try_newton_step(sweeps);
      }
    }
    return sweeps;
  }

  Vector get_solution() {
    Vector coef = coef_;
    if (first_slope_) coef[0] = origin_[0] + complete_step(coef_)[0];
    return coef;
  }

 private:
  static constexpr int kMemory = 5;
  static constexpr double kMinCurvature = 1e-14;

  void compute_curvature(Index k) {
    const Variable& v = *variables_[k];
    const auto [sum, squares] = v.column.compute_moments(curvature_.data());
    centres_[k] = first_slope_ ? sum / curvature_sum_ : 0;
    hessian_diagonal_[k] =
        std::max((squares - sum * centres_[k]) * v.inverse_scale * v.inverse_scale, kMinCurvature);
  }

  double compute_negative_gradient(Index k) const {
    const Variable& v = *variables_[k];
    return (v.column.dot(scores_.data()) + shift_ * curvature_sum_ * centres_[k]) * v.inverse_scale;
  }

  void set_coefficient(Index k, double value) {
    const Variable& v = *variables_[k];
    const double step = value - coef_[k];
    if (step == 0) return;
    v.column.add_to(-step * v.inverse_scale, curvature_.data(), scores_.data());
    shift_ += step * v.inverse_scale * centres_[k];
    coef_[k] = value;
  }

  // Returns the largest KKT violation in the sweep, as do the two updates.
  double sweep(Indices blocks) {
    check_interrupt();
    double max_violation = 0;
    for (const Index b : blocks) {
      const Indices block = penalty_.blocks[b];
      if (hessian_diagonal_[block.front()] == 0) {
        for (const Index k : block) compute_curvature(k);
      }
      const double violation =
          block.size() == 1 ? update_coordinate(block.front()) : update_group(block);
      max_violation = std::max(max_violation, violation);
    }
    return max_violation;
  }

  double update_coordinate(Index k) {
    const Variable& v = *variables_[k];
    const double curvature = hessian_diagonal_[k] + v.ridge, previous = coef_[k];
    const double linear = hessian_diagonal_[k] * previous + compute_negative_gradient(k);
    set_coefficient(k, soft_threshold(linear, v.lasso, v.is_nonnegative) / curvature);
    return coef_[k] == previous ? 0 : set_.compute_violation(v, (coef_[k] - previous) * curvature);
  }

  // Replaces the group's Hessian by a multiple of its diagonal, and raises the multiple until the
  // step descends. No matrix is formed, so the cost is linear in the group's stored entries.
  double update_group(Indices block) {
    const Index first = block.front(), size = std::ssize(block);
    auto buffers = block_buffers_.topRows(size);
    auto origin = buffers.col(0), negative_gradient = buffers.col(1), diagonal = buffers.col(2),
         next = buffers.col(3);
    origin = coef_.segment(first, size);
    for (Index k = 0; k < size; ++k) negative_gradient[k] = compute_negative_gradient(first + k);
    for (double& multiple = step_curvatures_[first];;) {
      diagonal = multiple * hessian_diagonal_.segment(first, size);
      next = diagonal.cwiseProduct(origin) + negative_gradient;
      penalty_.apply_proximal_operator(block, diagonal, next);
      for (Index k = 0; k < size; ++k) set_coefficient(first + k, next[k]);
      double assumed = 0, observed = 0, max_violation = 0;
      for (Index k = 0; k < size; ++k) {
        const double step = next[k] - origin[k];
        if (step == 0) continue;
        const Variable& v = *variables_[first + k];
        assumed += diagonal[k] * step * step;
        observed += (negative_gradient[k] - compute_negative_gradient(first + k)) * step;
        max_violation =
            std::max(max_violation, set_.compute_violation(v, step * (diagonal[k] + v.ridge)));
      }
      // Any ratio below 2 descends, and `size` times the diagonal bounds the Hessian.
      if (!(observed > 1.5 * assumed) || multiple >= size) return max_violation;
      multiple = std::min<double>(multiple * observed / assumed, size);
    }
  }

  // Takes a Newton step on the non-zero coefficients once the sweeps have cost as much.
  void try_newton_step(int sweeps) {
    std::vector<Index> active;
    VariableGroup group;
    for (Index k = 0; k < coef_.size(); ++k) {
      if (k >= first_slope_ && coef_[k] == 0) continue;
      active.push_back(k);
      group.push_back(variables_[k]);
    }
    const double size = active.size(), stored = count_stored_entries(group);
    const double hessian_cost = active == hessian_indices_ ? 0 : size * stored / 6;
    if (3 * stored * (sweeps - last_newton_sweep_) < hessian_cost + size * size * size / 10) return;
    last_newton_sweep_ = sweeps;
    if (active != hessian_indices_) {
      hessian_ = compute_loss_hessian(set_, group, curvature_);
      hessian_.diagonal().array() += 1e-11;  // for duplicate columns
      hessian_indices_ = active;
    }
    Vector negative_gradient(coef_.size());
    set_.multiply_transposed(variables_, scores_ + shift_ * curvature_, negative_gradient);
    try_extrapolation(penalty_.take_newton_step(coef_, negative_gradient, active, hessian_));
  }

  // The step to `coef`, with the optimal intercept; change_ = Z·step.
  Vector complete_step(VectorIn coef) {
    Vector step = coef - origin_;
    if (first_slope_) step[0] = 0;
    set_.multiply(variables_, step, change_);
    if (first_slope_) {
      const double intercept_step =
          (set_.scores().sum() - curvature_.dot(change_)) / curvature_sum_;
      step[0] = intercept_step / variables_[0]->inverse_scale;
      change_.array() += intercept_step;
    }
    return step;
  }

  double evaluate_objective(VectorIn coef) {
    const Vector step = complete_step(coef);
    return change_.dot(curvature_.cwiseProduct(change_) / 2 - set_.scores()) +
           penalty_.compute_norm_change(origin_, coef) +
           penalty_.ridge.dot(step.cwiseProduct(origin_ + step / 2));
  }

  // Projects `coef` on the current orthant, and accepts it if that lowers the model's objective.
  void try_extrapolation(Vector coef) {
    for (Index k = first_slope_; k < coef.size(); ++k) {
      if (variables_[k]->has_kink() && coef[k] * coef_[k] <= 0) coef[k] = 0;
    }
    const double before = evaluate_objective(coef_);
    if (!(evaluate_objective(coef) < before)) return;
    coef_ = coef;
    scores_ = set_.scores() - curvature_.cwiseProduct(change_);
    shift_ = 0;
  }

  WorkingSet& set_;
  const BlockPenalty& penalty_;
  VariableGroup variables_;
  Index first_slope_;  // 1 if variable 0 is the intercept
  const Vector& curvature_;
  double curvature_sum_;
  Vector coef_, origin_, centres_, hessian_diagonal_, change_;
  Vector scores_;  // the model's scores are scores_ + shift_·curvature_
  double shift_;

  // Used only with groups.
  Vector step_curvatures_;  // update_group()'s multiple, at each group's first variable
  Matrix block_buffers_, hessian_;
  std::vector<Index> hessian_indices_;
  int last_newton_sweep_ = 0;
};

}  // namespace

int solve_coordinate_descent(WorkingSet& set, double tolerance, int max_iterations) {
  constexpr int kSweepsPerModel = 200;
  const BlockPenalty penalty = set.make_block_penalty();
  const auto solve = [&](const Vector& curvature, double model_tolerance, int sweeps,
                         Vector& coef) {
    CoordinateModel model(set, penalty, curvature, coef);
    sweeps = model.minimise(model_tolerance, std::min(sweeps, kSweepsPerModel));
    coef = model.get_solution();
    return sweeps;
  };
  return solve_proximal_newton(set, tolerance, max_iterations, 0.1, solve);
}

}  // namespace huberfit
