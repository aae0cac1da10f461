#include "solvers/unpenalised/regression.hpp"

#include "bindings/bindings.hpp"
#include "solvers/unpenalised/minimum_norm_basis.hpp"

namespace huberfit {
namespace {

std::unique_ptr<RegressionProblem> make_regression_problem(const Design& design,
                                                           OptionalVector weights,
                                                           OptionalVector ridge) {
  const GilRelease gil_release;
  return std::make_unique<RegressionProblem>(
      design, unwrap_optional_vector("weights", std::move(weights), design.rows()),
      unwrap_optional_vector("ridge", std::move(ridge), design.cols()));
}

RegressionFit solve_regression(const RegressionProblem& problem, VectorIn y, const Loss& loss,
                               const py::object& threshold, OptionalVector start, double tolerance,
                               int max_iterations, bool reweight) {
  require_size("y", y.size(), problem.design.rows());
  const Threshold parsed_threshold = py::isinstance<ThresholdRule>(threshold)
                                         ? Threshold(threshold.cast<const ThresholdRule&>())
                                         : Threshold(threshold.cast<double>());
  if (!parsed_threshold.rule && !(parsed_threshold.tau > 0))
    throw std::invalid_argument("tau must be positive");
  const GilRelease gil_release;
  return std::move(RegressionSolver().solve(
      problem, y, loss, parsed_threshold, {tolerance, max_iterations, reweight},
      unwrap_optional_vector("start", std::move(start), problem.design.cols())));
}

void bind_regression(py::module_& m) {
  py::class_<RegressionFit>(m, "RegressionFit")
      .def_readonly("coef", &RegressionFit::coef)
      .def_readonly("residuals", &RegressionFit::residuals)
      .def_readonly("tau", &RegressionFit::tau)
      .def_readonly("optimality", &RegressionFit::optimality)
      .def_readonly("iterations", &RegressionFit::iterations)
      .def_readonly("converged", &RegressionFit::converged);

  const RegressionOptions defaults;
  py::class_<RegressionProblem>(m, "RegressionProblem")
      .def(py::init(&make_regression_problem), "design"_a, "weights"_a = py::none(),
           "ridge"_a = py::none(), py::keep_alive<1, 2>())
      .def_readonly("matrix_free", &RegressionProblem::matrix_free)
      .def_property_readonly("basis",
                             [](const RegressionProblem& self) { return self.whitening.basis; })
      .def_property_readonly("aliased",
                             [](const RegressionProblem& self) { return self.whitening.aliased; })
      .def("compute_minimum_norm_basis", compute_minimum_norm_basis, GilReleaseGuard())
      .def("solve", solve_regression, "y"_a, "loss"_a, "threshold"_a, "start"_a = py::none(),
           "tolerance"_a = defaults.tolerance, "max_iterations"_a = defaults.max_iterations,
           "reweight"_a = defaults.reweight);
}

const bool regression_registered = register_submodule("regression", bind_regression);

}  // namespace
}  // namespace huberfit
