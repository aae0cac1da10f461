#include "bindings/bindings.hpp"
#include "stats/distributions.hpp"
#include "stats/h1_variance.hpp"
#include "stats/response_scaling.hpp"
#include "stats/threshold_rules.hpp"

namespace huberfit {
namespace {

Vector unwrap_weights(VectorIn values, OptionalVector weights) {
  if (values.size() == 0) throw std::invalid_argument("the input array has 0 values");
  return unwrap_optional_vector("weights", std::move(weights), values.size());
}

double apply_rule(const ThresholdRule& rule, VectorIn residuals, OptionalVector weights) {
  QuantileSelector selector;
  return rule(residuals, unwrap_weights(residuals, std::move(weights)), 0, selector);
}

double compute_median(VectorIn values, OptionalVector weights) {
  return QuantileSelector().median(values, unwrap_weights(values, std::move(weights)));
}

// Accepts any strides, since each column is copied before selection.
Vector compute_column_medians(const py::array_t<double>& values, OptionalVector weights) {
  const auto matrix = values.unchecked<2>();
  const Index rows = matrix.shape(0);
  if (rows == 0) throw std::invalid_argument("matrix has 0 rows");
  const Vector row_weights = unwrap_optional_vector("weights", std::move(weights), rows);
  const GilRelease gil_release;
  QuantileSelector selector;
  Vector medians(matrix.shape(1)), column(rows);
  for (Index j = 0; j < medians.size(); ++j) {
    check_interrupt();
    for (Index i = 0; i < rows; ++i) column[i] = matrix(i, j);
    medians[j] = selector.median(column, row_weights);
  }
  return medians;
}

double compute_array_nonzero_mad(VectorIn deviations, OptionalVector weights) {
  QuantileSelector selector;
  return compute_nonzero_mad(deviations, unwrap_weights(deviations, std::move(weights)), selector)
      .value;
}

CurvatureMoments estimate_array_curvature(VectorIn residuals, OptionalVector weights, double tau,
                                          double rank) {
  return estimate_huber_curvature(residuals, unwrap_weights(residuals, std::move(weights)), tau,
                                  rank);
}

void bind_h1_variance(py::module_& m) {
  py::class_<CurvatureMoments>(m, "CurvatureMoments")
      .def(py::init<double, double>(), "mean"_a, "relative_variance"_a)
      .def_readonly("mean", &CurvatureMoments::mean)
      .def_readonly("relative_variance", &CurvatureMoments::relative_variance);
  m.def("compute_h1_scale", compute_h1_scale, "psi_norm"_a, "curvature"_a, "n"_a, "rank"_a);
  m.def("compute_min_band_count", compute_min_band_count, "n"_a, "rank"_a);
  m.def("compute_band_curvature", compute_band_curvature, "band_fraction"_a, "tau"_a, "band"_a);
  m.def("estimate_huber_curvature", estimate_array_curvature, "residuals"_a, "weights"_a, "tau"_a,
        "rank"_a);
}

void bind_stats(py::module_& m) {
  bind_h1_variance(m);
  m.def("compute_nonzero_mad", compute_array_nonzero_mad, "deviations"_a, "weights"_a = py::none());
  m.def("compute_log_t_pvalue", compute_log_t_pvalue, "t"_a, "df"_a);
  m.attr("NORMAL_QUARTILE") = kNormalQuartile;
  m.attr("MAD_MULTIPLE") = kMadMultiple;
  py::class_<ThresholdRule>(m, "ThresholdRule")
      .def("__call__", apply_rule, "residuals"_a, "weights"_a = py::none());
  py::class_<MadRule, ThresholdRule>(m, "MadRule")
      .def(py::init<double>(), "multiple"_a = kMadMultiple);
  py::class_<CensoredRule, ThresholdRule>(m, "CensoredRule")
      .def(py::init<double, double>(), "censoring_target"_a, "multiple"_a = 1.0);
  m.def("compute_column_medians", compute_column_medians, "matrix"_a, "weights"_a);
  m.def("median", compute_median, "values"_a, "weights"_a = py::none());
}

const bool stats_registered = register_submodule("stats", bind_stats);

}  // namespace
}  // namespace huberfit
