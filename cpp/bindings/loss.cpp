#include "loss/loss.hpp"

#include "bindings/bindings.hpp"

namespace huberfit {
namespace {

template <void (Loss::*Formula)(VectorIn, double, VectorOut) const>
Vector apply_loss(const Loss& loss, VectorIn residuals, double tau) {
  Vector out(residuals.size());
  (loss.*Formula)(residuals, tau, out);
  return out;
}

void bind_loss(py::module_& m) {
  py::class_<Loss>(m, "Loss")
      .def(py::init(&make_loss), "name"_a, "constants"_a = std::vector<double>())
      .def_property_readonly("convex", &Loss::convex)
      .def("value", apply_loss<&Loss::value>, "residuals"_a, "tau"_a)
      .def("psi", apply_loss<&Loss::psi>, "residuals"_a, "tau"_a)
      .def("curvature", apply_loss<&Loss::curvature>, "residuals"_a, "tau"_a)
      .def("weight", apply_loss<&Loss::weight>, "residuals"_a, "tau"_a);
  m.attr("HUBER") = make_loss("huber");
  m.def("get_loss_names", get_loss_names);
}

const bool loss_registered = register_submodule("loss", bind_loss);

}  // namespace
}  // namespace huberfit
