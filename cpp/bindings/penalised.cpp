#include "bindings/bindings.hpp"
#include "solvers/penalised/dual_ascent/dual_ascent.hpp"
#include "solvers/penalised/held_out.hpp"
#include "solvers/penalised/tall/quasi_newton.hpp"

namespace huberfit {
namespace {

using IndexVector = Eigen::Matrix<Index, Eigen::Dynamic, 1>;

std::unique_ptr<PenalisedProblem> make_penalised_problem(const ColumnCache& columns,
                                                         OptionalVector weights, double lasso,
                                                         double ridge, OptionalVector factors,
                                                         bool standardise, const std::string& shape,
                                                         std::optional<Index> first_nonnegative,
                                                         const std::optional<IndexVector>& groups) {
  const Design& design = columns.design();
  std::vector<Index> group_ids;
  if (groups) {
    require_size("groups", groups->size(), design.cols());
    if (groups->minCoeff() < 0 || groups->maxCoeff() >= design.cols())
      throw std::invalid_argument("`groups` must lie between 0 and the number of columns");
    group_ids.assign(groups->begin(), groups->end());
  }
  const GilRelease gil_release;
  return std::make_unique<PenalisedProblem>(
      columns, unwrap_optional_vector("weights", std::move(weights), design.rows()),
      Penalty{lasso, ridge, unwrap_optional_vector("factors", std::move(factors), design.cols()),
              standardise, parse_penalty_shape(shape), first_nonnegative, std::move(group_ids)});
}

void check_path_response(const PenalisedProblem& problem, VectorIn y, const Loss& loss,
                         double tau) {
  require_size("y", y.size(), problem.weights.size());
  if (!(tau > 0)) throw std::invalid_argument("tau must be positive");
  if (!loss.convex()) throw std::invalid_argument("a penalised fit needs a convex loss");
}

double compute_max_alpha_checked(const PenalisedProblem& problem, VectorIn y, const Loss& loss,
                                 double tau) {
  check_path_response(problem, y, loss, tau);
  const GilRelease gil_release;
  return compute_max_alpha(problem, y, loss, tau);
}

PathFit solve_path_checked(const PenalisedProblem& problem, VectorIn y, const Loss& loss,
                           double tau, VectorIn alphas, const std::string& solver, double tolerance,
                           int max_iterations, OptionalVector start, double max_active) {
  check_path_response(problem, y, loss, tau);
  const GilRelease gil_release;
  return solve_path(problem, y, loss, tau, alphas,
                    {parse_path_method(solver), tolerance, max_iterations, max_active},
                    unwrap_optional_vector("start", std::move(start), problem.scales.size()));
}

std::vector<PathFit> solve_tall_paths_checked(const std::vector<const PenalisedProblem*>& folds,
                                              VectorIn y, double tau, VectorIn alphas,
                                              double tolerance, int max_iterations,
                                              const std::optional<Matrix>& starts, bool interpolate,
                                              int threads) {
  if (folds.empty() || folds.size() > kFoldBatchSize || !alphas.size()) {
    throw std::invalid_argument("`alphas` must not be empty, and `folds` must have 1 to " +
                                std::to_string(kFoldBatchSize) + " entries");
  }
  for (const PenalisedProblem* fold : folds) {
    if (!fold || &fold->columns != &folds[0]->columns) {
      throw std::invalid_argument("all `folds` must use the same ColumnCache");
    }
  }
  check_path_response(*folds[0], y, get_huber_loss(), tau);
  if (starts) {
    require_size("a column of starts", starts->rows(), folds[0]->scales.size());
    require_size("starts", starts->cols(), folds.size());
  }
  const GilRelease gil_release;
  return solve_tall_paths(folds, y, tau, alphas, {PathMethod::automatic, tolerance, max_iterations},
                          starts ? *starts : Matrix(), interpolate, threads);
}

std::vector<HeldOutFold> make_held_out_folds(const ColumnCache& columns, VectorIn y,
                                             const py::list& paths, const py::list& tests) {
  const Design& design = columns.design();
  require_size("y", y.size(), design.rows());
  require_size("tests", tests.size(), paths.size());
  if (paths.empty()) throw std::invalid_argument("`paths` is empty");
  std::vector<HeldOutFold> folds;
  for (std::size_t f = 0; f < paths.size(); ++f) {
    const auto rows = tests[f].cast<IndexVector>();
    if (!rows.size() || rows.minCoeff() < 0 || rows.maxCoeff() >= design.rows()) {
      throw std::invalid_argument("a fold's test rows are missing or out of range");
    }
    folds.push_back({paths[f].cast<const PathFit*>(), {rows.begin(), rows.end()}});
    require_size("a path", folds[f].path->width, design.cols());
    require_size("a path", folds[f].path->size(), folds[0].path->size());
  }
  return folds;
}

Vector compute_held_out_residuals_checked(const ColumnCache& columns, VectorIn y,
                                          const py::list& paths, const py::list& tests, Index k) {
  const auto folds = make_held_out_folds(columns, y, paths, tests);
  if (k < 0 || k >= folds[0].path->size()) throw py::index_error();
  const GilRelease gil_release;
  return compute_held_out_residuals(columns, y, folds, k);
}

Matrix compute_held_out_losses_checked(const ColumnCache& columns, VectorIn y,
                                       OptionalVector weights, const py::list& paths,
                                       const py::list& tests, double tau, double cap, double unit,
                                       bool centre, int threads) {
  const auto folds = make_held_out_folds(columns, y, paths, tests);
  const GilRelease gil_release;
  return compute_held_out_losses(columns, y,
                                 unwrap_optional_vector("weights", std::move(weights), y.size()),
                                 folds, {tau, cap, unit, centre}, threads);
}

Vector get_path_coef_checked(const PathFit& fit, Index k) {
  if (k < -fit.size() || k >= fit.size()) throw py::index_error();
  return fit.get_coef(k < 0 ? k + fit.size() : k);
}

std::unique_ptr<DualAscentProblem> make_dual_ascent_problem(const Design& design,
                                                            OptionalVector weights, Vector lasso,
                                                            Vector ridge) {
  const auto* sparse = dynamic_cast<const SparseDesign*>(&design);
  if (!sparse || sparse->matrix().order != Order::rows) {
    throw std::invalid_argument("the design must be sparse and stored by rows");
  }
  require_size("lasso", lasso.size(), design.cols());
  require_size("ridge", ridge.size(), design.cols());
  return std::make_unique<DualAscentProblem>(
      *sparse, unwrap_optional_vector("weights", std::move(weights), design.rows()),
      std::move(lasso), std::move(ridge));
}

DualAscentFit solve_dual_ascent_checked(const DualAscentProblem& problem, Vector y, Vector lower,
                                        Vector upper, double tolerance, int max_sweeps) {
  for (const Vector* v : {&y, &lower, &upper}) require_size("y", v->size(), problem.design.rows());
  return solve_dual_ascent(problem, {std::move(y), std::move(lower), std::move(upper)}, tolerance,
                           max_sweeps);
}

void bind_penalised(py::module_& m) {
  py::class_<ColumnCache>(m, "ColumnCache")
      .def(py::init<const Design&, int>(), "design"_a, "threads"_a = 1, py::keep_alive<1, 2>(),
           GilReleaseGuard());

  py::class_<PathFit>(m, "PathFit")
      .def("get_coef", get_path_coef_checked, "k"_a)
      .def_property_readonly(
          "starts",
          [](const PathFit& fit) {
            return IndexVector(IndexVector::Map(fit.starts.data(), fit.starts.size()));
          })
      .def_property_readonly(
          "columns",
          [](const PathFit& fit) {
            return IndexVector(IndexVector::Map(fit.columns.data(), fit.columns.size()));
          })
      .def_property_readonly("values",
                             [](const PathFit& fit) {
                               return Vector(Vector::Map(fit.values.data(), fit.values.size()));
                             })
      .def_readonly("solved_count", &PathFit::solved_count)
      .def_readonly("optimality", &PathFit::optimality)
      .def_readonly("converged", &PathFit::converged)
      .def_readonly("iterations", &PathFit::iterations);

  const PathOptions defaults;
  py::class_<PenalisedProblem>(m, "PenalisedProblem")
      .def(py::init(&make_penalised_problem), "columns"_a, "weights"_a = py::none(),
           "lasso"_a = 1.0, "ridge"_a = 0.0, "factors"_a = py::none(), "standardise"_a = true,
           "shape"_a = "l1", "first_nonnegative"_a = py::none(), "groups"_a = py::none(),
           py::keep_alive<1, 2>())
      .def_readonly("scales", &PenalisedProblem::scales)
      .def("compute_max_alpha", compute_max_alpha_checked, "y"_a, "loss"_a, "tau"_a)
      .def("solve", solve_path_checked, "y"_a, "loss"_a, "tau"_a, "alphas"_a, "solver"_a = "auto",
           "tolerance"_a = defaults.tolerance, "max_iterations"_a = defaults.max_iterations,
           "start"_a = py::none(), "max_active"_a = defaults.max_active);

  py::class_<DualAscentFit>(m, "DualAscentFit")
      .def_readonly("coef", &DualAscentFit::coef)
      .def_readonly("optimality", &DualAscentFit::optimality)
      .def_readonly("sweeps", &DualAscentFit::sweeps);

  py::class_<DualAscentProblem>(m, "DualAscentProblem")
      .def(py::init(&make_dual_ascent_problem), "design"_a, "weights"_a, "lasso"_a, "ridge"_a,
           py::keep_alive<1, 2>())
      .def("solve", solve_dual_ascent_checked, "y"_a, "lower"_a, "upper"_a, "tolerance"_a,
           "max_sweeps"_a, GilReleaseGuard());

  m.attr("MAX_TALL_FOLDS") = kFoldBatchSize;
  m.def("solve_tall_paths", solve_tall_paths_checked, "folds"_a, "y"_a, "tau"_a, "alphas"_a,
        "tolerance"_a, "max_iterations"_a, "starts"_a, "interpolate"_a, "threads"_a);
  m.def("compute_held_out_residuals", compute_held_out_residuals_checked, "columns"_a, "y"_a,
        "paths"_a, "tests"_a, "k"_a);
  m.def("compute_held_out_losses", compute_held_out_losses_checked, "columns"_a, "y"_a, "weights"_a,
        "paths"_a, "tests"_a, "tau"_a, "cap"_a, "unit"_a, "centre"_a, "threads"_a);
}

const bool penalised_registered = register_submodule("penalised", bind_penalised);

}  // namespace
}  // namespace huberfit
