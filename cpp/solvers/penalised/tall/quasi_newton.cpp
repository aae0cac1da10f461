#include "solvers/penalised/tall/quasi_newton.hpp"

#include <utility>

#include "solvers/penalised/tall/gram_model.hpp"
#include "solvers/penalised/working_set.hpp"

namespace huberfit {
namespace {

// The first bound alone would accept a fit far from the optimum where the path is steep.
constexpr double kInterpolatedOptimality = 0.03, kInterpolatedDistance = 0.01;

constexpr int kMaxTallPasses = 24;  // at one alpha

using FoldPoints = std::vector<ModelPoint>;

class TallPathSolver {
 public:
  TallPathSolver(Folds folds, VectorIn y, double tau, VectorIn alphas, const PathOptions& options,
                 bool interpolate, int threads)
      : folds_(folds),
        y_(y),
        tau_(tau),
        alphas_(alphas),
        options_(options),
        interpolate_(interpolate),
        response_(*folds.front(), y, get_huber_loss(), tau),
        pass_(folds, response_.values, tau / response_.response_scale, threads),
        gram_(pass_.gram()),
        fits_(folds.size(), PathFit(gram_.rows(), alphas.size())) {
    for (const PenalisedProblem* fold : folds)
      models_.emplace_back(*fold, gram_, response_.response_scale);
  }

  std::vector<PathFit> solve_paths(const Matrix& starts) {
    FoldPoints previous(folds_.size());
    for (Index f = 0; f < std::ssize(previous); ++f) {
      previous[f].coef =
          starts.size() ? convert_from_design_units(f, starts.col(f)) : Vector::Zero(gram_.rows());
    }
    solve_points(0, previous, {});
    record_points(0, previous);
    for (Index first = 0; first + 1 < alphas_.size();) {
      const Index last = find_interval_end(first);
      FoldPoints next = previous;
      predict_points(last, next);
      solve_points(last, next, {&previous});
      fill_interval(first, previous, last, next);
      record_points(last, next);
      first = last, previous = std::move(next);
    }
    return std::move(fits_);
  }

 private:
  // The end of the widest interval from `first` that one check at its midpoint can validate.
  Index find_interval_end(Index first) const {
    const double max_alpha_ratio = interpolate_ ? 11 : 0;
    Index last = first + 1;
    while (last + 1 < alphas_.size() && alphas_[first] < max_alpha_ratio * alphas_[last + 1])
      ++last;
    return last;
  }

  // Records the points between two solved ones. If `is_validated`, they need not be measured.
  void fill_interval(Index first, const FoldPoints& start, Index last, const FoldPoints& end,
                     bool is_validated = false) {
    if (last - first < 2) return;
    const Index middle = (first + last) / 2;
    const double t = (alphas_[first] - alphas_[middle]) / (alphas_[first] - alphas_[last]);
    FoldPoints points = end;
    for (std::size_t f = 0; f < points.size(); ++f) {
      points[f].coef += (1 - t) * (start[f].coef - end[f].coef);
      points[f].negative_gradient +=
          (1 - t) * (start[f].negative_gradient - end[f].negative_gradient);
      points[f].unclipped_fraction +=
          (1 - t) * (start[f].unclipped_fraction - end[f].unclipped_fraction);
      points[f].optimality = kNaN;
      points[f].converged = start[f].converged && end[f].converged;
    }
    const FoldPoints interpolant = points;
    is_validated &= predict_points(middle, points);
    // A large deviation from the linear interpolant is measured too.
    for (std::size_t f = 0; f < points.size(); ++f) {
      const double deviation = compute_distance(f, interpolant[f], points[f]);
      is_validated &= deviation <= compute_distance(f, start[f], end[f]) / 2 +
                                       kInterpolatedDistance * end[f].median_abs_residual / 10;
    }
    if (!is_validated) is_validated = solve_points(middle, points, {&start, &end});
    fill_interval(first, start, middle, points, is_validated);
    record_points(middle, points);
    fill_interval(middle, points, last, end, is_validated);
  }

  // Moves the points to their models' minima at alpha index k; false if one fails to converge.
  bool predict_points(Index k, FoldPoints& points) {
    bool converged = true;
    for (std::size_t f = 0; f < points.size(); ++f) {
      models_[f].set_alpha(alphas_[k]);
      models_[f].rescale_hessian(points[f]);
      converged &= models_[f].minimise(points[f], options_.tolerance / 4);
    }
    return converged;
  }

  // Moves the points to the optimum, and returns whether all were accepted on the first pass.
  bool solve_points(Index k, FoldPoints& points,
                    std::initializer_list<const FoldPoints*> neighbours) {
    const Index count = std::ssize(points);
    // The exact Hessian is recomputed once the passes have cost about as much as it does.
    const int refresh_period = 6 + gram_.rows() / 25;
    std::vector<bool> is_pending(count, true);
    FoldPoints bases(count);
    Matrix coefs(gram_.rows(), count);
    for (GramModel& model : models_) model.set_alpha(alphas_[k]);
    // Without neighbours the Hessian has no update along low-curvature directions, and
    // underestimates distances.
    const bool is_relaxed = interpolate_ && neighbours.size();
    const double tolerance = is_relaxed ? kInterpolatedOptimality : options_.tolerance;
    const int max_passes = std::exchange(max_passes_, std::min(2 * max_passes_, kMaxTallPasses));
    int passes = 0;
    for (; std::ranges::count(is_pending, true); ++passes) {
      for (Index f = 0; f < count; ++f)
        coefs.col(f) = models_[f].convert_to_design_coef(points[f].coef);
      const std::vector<FoldSums> sums = pass_.compute_sums(
          coefs, is_pending, tolerance * std::min(models_[0].min_l1_weight(), 1.0) / 10);
      for (Index f = 0; f < count; ++f) {
        if (!is_pending[f]) continue;
        GramModel& model = models_[f];
        const ModelPoint current = model.make_measured_point(points[f].coef, sums[f]);
        model.rescale_hessian(current);
        if (passes % refresh_period == refresh_period - 1)
          model.set_hessian(pass_.compute_hessian(f, coefs.col(f)), current);
        for (const FoldPoints* neighbour : neighbours) {
          if (passes == 0) model.apply_bfgs_update((*neighbour)[f], current);
        }
        points[f].converged = take_step(f, bases[f], current, points[f], is_relaxed);
        is_pending[f] = !points[f].converged;
        const bool is_at_max_iterations = ++fits_[f].iterations[k] >= options_.max_iterations;
        if (!is_pending[f] || (passes < max_passes && !is_at_max_iterations)) continue;
        points[f] = solve_by_columns(f, k, bases[f].coef);
        is_pending[f] = false, max_passes_ = 3;
      }
    }
    return passes == 1;
  }

  // Computes `next` from the measured point `current`, and returns whether `next` is accepted as
  // the solution. `base` is the best point so far.
  bool take_step(Index f, ModelPoint& base, const ModelPoint& current, ModelPoint& next,
                 bool is_relaxed) {
    GramModel& model = models_[f];
    next = current;
    if (current.optimality <= options_.tolerance) return true;
    if (base.coef.size()) {
      const auto [start_slope, end_slope] = model.compute_end_slopes(base, current);
      if (start_slope < 0 && !(end_slope <= -start_slope)) {
        const double t = std::clamp(start_slope / (start_slope - end_slope), 0.1, 0.5);
        next.coef = base.coef + t * (current.coef - base.coef);
        return false;
      }
      model.apply_bfgs_update(base, current);
    }
    base = current;
    const bool converged = model.minimise(next, options_.tolerance / 4);
    if (!is_relaxed || !converged || current.optimality > kInterpolatedOptimality) return false;
    return compute_distance(f, current, next) <=
           kInterpolatedDistance * current.median_abs_residual;
  }

  // The root mean square difference of the fitted values of `a` and `b`.
  double compute_distance(Index f, const ModelPoint& a, const ModelPoint& b) const {
    const Vector difference = models_[f].convert_to_design_coef(a.coef - b.coef);
    return std::sqrt(std::abs(difference.dot(gram_ * difference)));
  }

  // Fallback to solve_path(), for a τ so small that the quadratic model fails.
  ModelPoint solve_by_columns(Index f, Index k, const Vector& start) {
    const PathFit fit = solve_path(*folds_[f], y_, get_huber_loss(), tau_, alphas_.segment(k, 1),
                                   options_, convert_to_design_units(f, start));
    const Vector coef = convert_from_design_units(f, fit.get_coef(0));
    ModelPoint point = models_[f].make_measured_point(
        coef, pass_.compute_exact_sums(f, models_[f].convert_to_design_coef(coef)));
    point.optimality = fit.optimality[0];
    point.converged = fit.converged[0];
    return point;
  }

  // Convert between a model's coefficients and the design's, in the units of y.
  Vector convert_to_design_units(Index f, const Vector& coef) const {
    Vector raw = response_.response_scale * models_[f].convert_to_design_coef(coef);
    raw[0] += response_.location;
    return raw;
  }
  Vector convert_from_design_units(Index f, Vector raw) const {
    raw[0] -= response_.location;
    return models_[f].convert_from_design_coef(raw / response_.response_scale);
  }

  void record_points(Index k, const FoldPoints& points) {
    for (Index f = 0; f < std::ssize(points); ++f) {
      PathFit& fit = fits_[f];
      const Vector coef = convert_to_design_units(f, points[f].coef);
      for (Index j = 0; j < coef.size(); ++j) {
        if (coef[j] != 0) fit.columns.push_back(j), fit.values.push_back(coef[j]);
      }
      fit.starts.push_back(fit.columns.size());
      fit.optimality[k] = points[f].optimality;
      fit.converged[k] = points[f].converged;
      ++fit.solved_count;
    }
  }

  Folds folds_;
  VectorIn y_;
  double tau_;
  Vector alphas_;
  PathOptions options_;
  bool interpolate_;
  ScaledResponse response_;
  FoldPass pass_;
  const Matrix& gram_;
  std::vector<GramModel> models_;
  std::vector<PathFit> fits_;
  int max_passes_ = kMaxTallPasses;  // lower just after a fallback
};

}  // namespace

std::vector<PathFit> solve_tall_paths(Folds folds, VectorIn y, double tau, VectorIn alphas,
                                      const PathOptions& options, const Matrix& starts,
                                      bool interpolate, int threads) {
  return TallPathSolver(folds, y, tau, alphas, options, interpolate, threads).solve_paths(starts);
}

}  // namespace huberfit
