#include "bindings/bindings.hpp"
#include "solvers/generalized/linked_newton.hpp"

namespace huberfit {
namespace {

// A built-in inverse link by name, or a Python function of η that returns G, G′ and G″ as columns.
InverseLink make_inverse_link(const py::object& inverse) {
  if (py::isinstance<py::str>(inverse)) {
    return inverse.cast<std::string>() == "log" ? evaluate_exponential
                                                : evaluate_signed_exponential;
  }
  return [inverse](VectorIn eta, LinkValues& out) {
    const py::gil_scoped_acquire gil;
    const auto values = inverse(Vector(eta)).cast<Matrix>();
    require_size("the inverse link's values", values.size(), 3 * eta.size());
    require_size("the inverse link's columns", values.cols(), 3);
    out = {values.col(0), values.col(1), values.col(2)};
  };
}

LinkedLoss make_linked_loss(Vector y, Vector linked_y, const py::object& inverse, double epsilon) {
  require_size("linked_y", linked_y.size(), y.size());
  return LinkedLoss(std::move(y), std::move(linked_y), make_inverse_link(inverse), epsilon);
}

LinkedTerms evaluate_linked_loss(const LinkedLoss& loss, VectorIn eta) {
  require_size("eta", eta.size(), loss.rows());
  LinkedTerms terms;
  loss.evaluate(eta, terms);
  return terms;
}

RegressionFit fit_linked_loss(const LinkedLoss& loss, const RegressionProblem& problem,
                              const Matrix& starts, double tolerance, int max_iterations) {
  require_size("y", loss.rows(), problem.design.rows());
  require_size("starts", starts.rows(), problem.design.cols());
  if (problem.matrix_free) throw std::invalid_argument("problem must have matrix_free=False");
  if (!starts.cols()) throw std::invalid_argument("starts must have at least 1 column");
  return minimise_linked_loss(problem, loss, starts, {tolerance, max_iterations});
}

void bind_generalized(py::module_& m) {
  py::class_<LinkedTerms>(m, "LinkedTerms")
      .def_readonly("constant_part", &LinkedTerms::constant_part)
      .def_readonly("variable_part", &LinkedTerms::variable_part)
      .def_readonly("gradient", &LinkedTerms::gradient)
      .def_readonly("curvature", &LinkedTerms::curvature)
      .def_readonly("secant", &LinkedTerms::secant);
  py::class_<LinkedLoss>(m, "LinkedLoss")
      .def(py::init(&make_linked_loss), "y"_a, "linked_y"_a, "inverse"_a, "epsilon"_a)
      .def("evaluate", evaluate_linked_loss, "eta"_a, GilReleaseGuard())
      .def("minimise_total", fit_linked_loss, "problem"_a, "starts"_a, "tolerance"_a,
           "max_iterations"_a, GilReleaseGuard());
}

const bool generalized_registered = register_submodule("generalized", bind_generalized);

}  // namespace
}  // namespace huberfit
