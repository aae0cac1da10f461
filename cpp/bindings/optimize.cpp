#include "bindings/bindings.hpp"
#include "optimize/continuation.hpp"
#include "optimize/fixed_point.hpp"
#include "optimize/line_search.hpp"

namespace huberfit {
namespace {

double minimise_line_objective(const Loss& loss, double tau, VectorIn residuals,
                               VectorIn fitted_change, VectorIn weights, double penalty_slope,
                               double penalty_curvature, double tolerance) {
  require_size("fitted_change", fitted_change.size(), residuals.size());
  require_size("weights", weights.size(), residuals.size());
  return minimise_along_line(
      LineObjective{loss, tau, residuals, fitted_change, weights, penalty_slope, penalty_curvature},
      {.tolerance = tolerance});
}

void bind_optimize(py::module_& m) {
  m.def("minimise_along_line", minimise_line_objective, "loss"_a, "tau"_a, "residuals"_a,
        "fitted_change"_a, "weights"_a, "penalty_slope"_a = 0.0, "penalty_curvature"_a = 0.0,
        "tolerance"_a = LineSearchOptions().tolerance, GilReleaseGuard());
  m.def("make_continuation_schedule", make_continuation_schedule, "start"_a, "stop"_a, "ratio"_a);
  py::class_<FixedPointSearch>(m, "FixedPointSearch")
      .def(py::init<>())
      .def("propose_tau", &FixedPointSearch::propose_tau, "tau"_a, "target_tau"_a);
}

const bool optimize_registered = register_submodule("optimize", bind_optimize);

}  // namespace
}  // namespace huberfit
