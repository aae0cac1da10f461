#include "bindings/bindings.hpp"
#include "solvers/low_rank/solver.hpp"

namespace huberfit {
namespace {

LowRankSolver* make_low_rank_solver(const Design& x, Vector means, const Design& y,
                                    Vector sqrt_weights, Vector metric,
                                    const py::object& leading_axes) {
  const auto* dense_y = dynamic_cast<const DenseDesign*>(&y);
  if (!dense_y || dense_y->order() != Order::columns)
    throw std::invalid_argument("Y must be dense and column-major");
  require_size("Y", y.rows(), x.rows());
  require_size("sqrt_weights", sqrt_weights.size(), x.rows());
  require_size("means", means.size(), x.cols());
  require_size("metric", metric.size(), x.cols());
  const auto compute_singular_vectors = [leading_axes](const Matrix& tall, double threshold) {
    const py::gil_scoped_acquire gil;
    return leading_axes(tall, threshold).cast<Matrix>();
  };
  return new LowRankSolver(RowBlocks(x, std::move(means), y.cols()),
                           {dense_y->values(), y.rows(), y.cols()}, std::move(sqrt_weights),
                           std::move(metric), compute_singular_vectors);
}

LowRankSolution solve_low_rank(LowRankSolver& solver, double nuclear, double ridge, double tau,
                               double tolerance, int max_iterations) {
  return solver.solve({nuclear, ridge}, tau, tolerance, max_iterations);
}

void bind_low_rank(py::module_& m) {
  py::class_<LowRankSolution>(m, "LowRankSolution")
      .def_readonly("coef", &LowRankSolution::coef)
      .def_readonly("rank", &LowRankSolution::rank)
      .def_readonly("iterations", &LowRankSolution::iterations)
      .def_readonly("converged", &LowRankSolution::converged);
  py::class_<LowRankSolver>(m, "LowRankSolver")
      .def(py::init(&make_low_rank_solver), "X"_a, "means"_a, "Y"_a, "sqrt_weights"_a, "metric"_a,
           "compute_singular_vectors"_a, py::keep_alive<1, 2>(), py::keep_alive<1, 4>())
      .def("solve", solve_low_rank, "nuclear"_a, "ridge"_a, "tau"_a, "tolerance"_a,
           "max_iterations"_a, GilReleaseGuard())
      .def("compute_initial_negative_gradient", &LowRankSolver::compute_initial_negative_gradient,
           "tau"_a, GilReleaseGuard());
}

const bool low_rank_registered = register_submodule("low_rank", bind_low_rank);

}  // namespace
}  // namespace huberfit
