#include <pybind11/numpy.h>

#include "bindings/bindings.hpp"
#include "solvers/kernel/solver.hpp"
#include "solvers/kernel/values.hpp"

namespace huberfit {
namespace {

KernelSolver* make_kernel_solver(VectorOut triangle, Vector y, Vector weights, bool intercept) {
  const Index rows = y.size();
  require_size("triangle", triangle.size(), rows * (rows + 1) / 2);
  require_size("weights", weights.size(), rows);
  return new KernelSolver({triangle.data(), rows}, std::move(y), std::move(weights), intercept);
}

Matrix copy_kernel_block(const KernelSolver& solver,
                         const py::array_t<Index, py::array::c_style>& rows,
                         const py::array_t<Index, py::array::c_style>& columns, double scale) {
  return solver.kernel().copy_block(Indices(rows.data(), rows.size()),
                                    Indices(columns.data(), columns.size()), scale);
}

void bind_kernel(py::module_& m) {
  m.attr("NOT_POSITIVE_DEFINITE_MESSAGE") = NotPositiveDefiniteError().what();
  py::register_local_exception_translator([](std::exception_ptr exception) {
    try {
      std::rethrow_exception(exception);
    } catch (const NotPositiveDefiniteError& error) {
      py::set_error(py::module_::import("numpy.linalg").attr("LinAlgError"), error.what());
    }
  });
  py::class_<DenseKernel>(m, "DenseKernel")
      .def(py::init<const Matrix&, const std::string&, double, double, int>(), "centres"_a,
           "name"_a, "gamma"_a, "coef0"_a, "degree"_a)
      .def("fill_matrix", &DenseKernel::fill_matrix, "points"_a, "triangle"_a, "out"_a,
           GilReleaseGuard())
      .def("multiply", &DenseKernel::multiply, "points"_a, "coef"_a, GilReleaseGuard());
  py::class_<KernelSolution>(m, "KernelSolution")
      .def_readonly("dual", &KernelSolution::dual)
      .def_readonly("fitted", &KernelSolution::fitted)
      .def_readonly("intercept", &KernelSolution::intercept)
      .def_readonly("iterations", &KernelSolution::iterations)
      .def_readonly("converged", &KernelSolution::converged);
  py::class_<KernelSolver>(m, "KernelSolver")
      .def(py::init(&make_kernel_solver), "triangle"_a, "y"_a, "weights"_a, "intercept"_a,
           py::keep_alive<1, 2>())
      .def("solve", &KernelSolver::solve, "alpha"_a, "tau"_a, "tolerance"_a, "max_iterations"_a,
           GilReleaseGuard())
      .def("copy_block", copy_kernel_block, "rows"_a, "columns"_a, "scale"_a);
}

const bool kernel_registered = register_submodule("kernel", bind_kernel);

}  // namespace
}  // namespace huberfit
