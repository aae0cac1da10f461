#include "solvers/penalised/path.hpp"

#include "optimize/continuation.hpp"
#include "solvers/penalised/solver_selection.hpp"
#include "stats/median.hpp"

namespace huberfit {
namespace {

// The state of one fit along the path. Copies are independent.
class PathSolver {
 public:
  PathSolver(const PenalisedProblem& problem, VectorIn y, const Loss& loss, double tau,
             const PathOptions& options)
      : set(problem, y, loss, tau), tau_(tau), options_(options) {
    if (options.method == PathMethod::automatic && !problem.has_groups()) return;
    const double median_abs_residual =
        QuantileSelector().median_abs(set.residuals(), problem.weights);
    initial_tau_multiple_ = std::clamp(median_abs_residual / set.tau() / 30, 1.0, 1e12);
  }

  // Fits only the unpenalised columns and returns the alpha at which the first other column enters.
  double fit_null_model() {
    if (set.problem().penalty.lasso == 0) return 0;
    iterations += solver_.minimise(set, PathMethod::automatic, std::min(options_.tolerance, 1e-12),
                                   remaining_iterations());
    return set.compute_max_alpha();
  }

  // Moves the fit from the solution at `previous_alpha` to an approximate solution at `alpha`.
  //
  // Coordinate descent and LAMM move by about τ per step. If τ is far below the residuals they
  // first solve at multiples of τ and alpha, which is a smoothed form of the same problem.
  void run_continuation(double previous_alpha, double alpha) {
    const bool is_smoothed = initial_tau_multiple_ > 1;
    if (is_smoothed) set.set_tau(tau_ * initial_tau_multiple_);
    solve_intermediate_alphas(previous_alpha * initial_tau_multiple_,
                              alpha * initial_tau_multiple_);
    for (const double multiple : make_continuation_schedule(initial_tau_multiple_, 1, 4)) {
      set.set_alpha(alpha * multiple);
      solve(1e-4, 0.9 * set.alpha());
      set.set_tau(tau_ * std::max(multiple / 4, 1.0));
    }
  }

  // Solves at set.alpha(), and leaves in `set` every column that could enter at alpha = `cutoff`.
  void solve(double tolerance, double cutoff) {
    // A slow solver runs to a loose tolerance first, so that screening can complete the set.
    if (solver_.prefers_dual_ascent && tolerance < 1e-3 && !set.is_complete()) {
      minimise(2e-2);
      set.screen_columns(cutoff);
      solver_.prefers_dual_ascent = true;
    }
    minimise(tolerance);
    while (!set.is_screening_valid()) {
      set.screen_columns(cutoff);
      if (set.compute_optimality() <= tolerance || remaining_iterations() <= 0) return;
      minimise(tolerance);
    }
  }

  // From the lasso's solution, reweights until the concave objective is stationary. Returns false
  // if it stopped at `max_active`; see PathOptions::max_active.
  bool solve_concave(double max_active) {
    constexpr int kMaxPredictedStages = 30;  // only stages without prediction guarantee descent
    set.update_l1_weights();
    if (set.problem().penalty.shape == PenaltyShape::adaptive) {
      minimise(options_.tolerance);
      return true;
    }
    const auto count_active = [&] {
      return std::ranges::count_if(set.variables(), [](const Variable& v) { return v.coef != 0; });
    };
    max_active = std::max(max_active, 1.5 * count_active());
    for (int stage = 0; set.compute_optimality() > options_.tolerance && remaining_iterations() > 0;
         ++stage) {
      if (count_active() > max_active) return false;
      ++iterations;
      if (stage > 0 && stage < kMaxPredictedStages) solver_.predict_stages(set);
      solve(options_.tolerance, 0.8 * set.alpha());
      set.update_l1_weights();
    }
    return true;
  }

  void append_fit(PathFit& fit) const {
    const Index k = fit.solved_count++;
    set.append_coefficients(fit.columns, fit.values);
    fit.starts.push_back(fit.columns.size());
    fit.optimality[k] = set.compute_optimality();
    fit.converged[k] = fit.optimality[k] <= options_.tolerance;
    fit.iterations[k] = iterations;
  }

  WorkingSet set;
  int iterations = 0;

 private:
  int remaining_iterations() const { return options_.max_iterations - iterations; }

  // Approximate solutions between the two alphas keep the working set small.
  void solve_intermediate_alphas(double previous_alpha, double alpha) {
    constexpr double kAlphaRatio = 0.6, kLooseTolerance = 0.03;
    const double min_alpha = std::max(alpha / 0.8, 1e-6 * previous_alpha);
    for (const double intermediate :
         make_continuation_schedule(previous_alpha * kAlphaRatio, min_alpha, 1 / kAlphaRatio)) {
      if (set.is_complete()) break;
      set.set_alpha(intermediate);
      solve(kLooseTolerance, intermediate * 0.9);
    }
  }

  void minimise(double tolerance) {
    iterations += solver_.minimise(set, options_.method, tolerance, remaining_iterations());
  }

  double tau_, initial_tau_multiple_ = 1;
  PathOptions options_;
  WorkingSetSolver solver_;
};

}  // namespace

PathMethod parse_path_method(const std::string& name) {
  if (name == "auto") return PathMethod::automatic;
  if (name == "cd") return PathMethod::coordinate_descent;
  if (name == "lamm") return PathMethod::lamm;
  throw std::invalid_argument("solver must be 'auto', 'cd' or 'lamm', not '" + name + "'");
}

Vector PathFit::get_coef(Index k) const {
  Vector dense = Vector::Zero(width);
  for (Index entry = starts[k]; entry < starts[k + 1]; ++entry)
    dense[columns[entry]] = values[entry];
  return dense;
}

double compute_max_alpha(const PenalisedProblem& problem, VectorIn y, const Loss& loss,
                         double tau) {
  return PathSolver(problem, y, loss, tau, {}).fit_null_model();
}

PathFit solve_path(const PenalisedProblem& problem, VectorIn y, const Loss& loss, double tau,
                   VectorIn alphas, const PathOptions& options, VectorIn start) {
  PathFit fit(problem.scales.size(), alphas.size());
  PathSolver lasso(problem, y, loss, tau, options);
  if (start.size()) lasso.set.warm_start(start);
  double previous_alpha = start.size() ? 0 : lasso.fit_null_model();
  for (Index k = 0; k < alphas.size(); ++k) {
    const double alpha = alphas[k], next = alphas[std::min(k + 1, alphas.size() - 1)];
    // At or above a positive `previous_alpha`, the fit is already optimal.
    if (previous_alpha == 0 || alpha < previous_alpha)
      lasso.run_continuation(previous_alpha, alpha);
    lasso.set.set_alpha(alpha);
    // The strong rule: a gradient seldom changes faster than alpha does.
    lasso.solve(options.tolerance, std::clamp(2 * next - alpha, 0.7 * alpha, 0.95 * alpha));
    if (problem.penalty.shape == PenaltyShape::l1) {
      lasso.append_fit(fit);
    } else {
      PathSolver concave = lasso;
      if (!concave.solve_concave(k > 0 || start.size() ? options.max_active : kInfinity)) {
        fit.starts.resize(alphas.size() + 1, fit.starts.back());
        break;
      }
      concave.append_fit(fit);
    }
    lasso.iterations = 0;
    previous_alpha = start.size() && k == 0 ? alpha : std::min(previous_alpha, alpha);
  }
  return fit;
}

}  // namespace huberfit
