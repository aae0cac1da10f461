#include "bindings/bindings.hpp"
#include "solvers/unpenalised/absorbed/solver.hpp"
#include "solvers/unpenalised/absorbed/within_group_rule.hpp"

namespace huberfit {
namespace {

// A class of its own, because pybind11 would copy a vector to and from a list.
struct AbsorbedFactorList {
  explicit AbsorbedFactorList(std::vector<LevelCodes> codes) {
    if (codes.empty()) throw std::invalid_argument("codes must have at least one factor");
    for (LevelCodes& factor_codes : codes) factors.emplace_back(std::move(factor_codes));
    for (const AbsorbedFactor& factor : factors) require_size("codes", factor.rows(), rows());
  }

  Index rows() const { return factors[0].rows(); }

  void check_weights(VectorIn weights) const {
    require_size("weights", weights.size(), rows());
    if (!(weights.array() > 0).all()) throw std::invalid_argument("weights must be positive");
  }

  std::vector<std::vector<Vector>> demean_columns(MatrixOut columns, const Vector& weights) const {
    require_size("columns", columns.rows(), rows());
    check_weights(weights);
    AbsorbedLeastSquares system(factors, nullptr, weights);
    std::vector<std::vector<Vector>> effects;
    for (auto column : columns.colwise()) effects.push_back(system.demean_column(column));
    return effects;
  }

  AbsorbedFit solve(const Design* design, VectorIn y, const Vector& weights,
                    const std::variant<const ThresholdRule*, double>& threshold) const {
    require_size("y", y.size(), rows());
    if (design) require_size("design", design->rows(), rows());
    check_weights(weights);
    const auto* rule = std::get_if<const ThresholdRule*>(&threshold);
    if (rule ? !*rule : !(std::get<double>(threshold) > 0))
      throw std::invalid_argument("tau must be positive");
    return solve_absorbed(factors, design, y, weights,
                          rule ? Threshold(**rule) : Threshold(std::get<double>(threshold)));
  }

  AbsorbedFactors factors;
};

void bind_absorbed(py::module_& m) {
  py::class_<AbsorbedFit>(m, "AbsorbedFit")
      .def_readonly("coef", &AbsorbedFit::coef)
      .def_readonly("effects", &AbsorbedFit::effects)
      .def_readonly("residuals", &AbsorbedFit::residuals)
      .def_readonly("tau", &AbsorbedFit::tau)
      .def_readonly("iterations", &AbsorbedFit::iterations)
      .def_readonly("converged", &AbsorbedFit::converged);

  py::class_<AbsorbedFactorList>(m, "AbsorbedFactors")
      .def(py::init<std::vector<LevelCodes>>(), "codes"_a)
      .def("demean_columns", &AbsorbedFactorList::demean_columns, "columns"_a, "weights"_a,
           GilReleaseGuard())
      .def("solve", &AbsorbedFactorList::solve, "design"_a, "y"_a, "weights"_a, "threshold"_a,
           GilReleaseGuard());

  py::class_<WithinGroupRule, ThresholdRule>(m, "WithinGroupRule")
      .def(py::init([](const AbsorbedFactorList& list, VectorIn weights, double multiple) {
             list.check_weights(weights);
             return WithinGroupRule(list.factors[0], weights, multiple);
           }),
           "factors"_a, "weights"_a, "multiple"_a)
      .def("compute_deviations", &WithinGroupRule::compute_deviations, "residuals"_a)
      .def_property_readonly("weights", &WithinGroupRule::weights);
}

const bool absorbed_registered = register_submodule("absorbed", bind_absorbed);

}  // namespace
}  // namespace huberfit
