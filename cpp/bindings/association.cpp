#include "association/huber_null.hpp"
#include "association/pseudo_response_null.hpp"
#include "association/scanner.hpp"
#include "bindings/bindings.hpp"
#include "io/table_writer.hpp"

namespace huberfit {
namespace {

using NullPointer = std::shared_ptr<NullModel>;
using KnotsAndValues = std::pair<Vector, Vector>;

NullPointer make_huber_null(MatrixIn basis, Vector residuals, double tau, bool use_mad_rule) {
  static const MadRule mad_rule;
  require_size("residuals", residuals.size(), basis.rows());
  const GilRelease released;
  return std::make_shared<HuberNull>(basis, std::move(residuals), tau,
                                     use_mad_rule ? &mad_rule : nullptr);
}

NullPointer make_pseudo_response_null(MatrixIn basis, Vector scores, Vector trait, Vector residuals,
                                      Vector weights, const KnotsAndValues& transform,
                                      const KnotsAndValues& psi, double information_ratio,
                                      double variance_ratio, double tau, double clipped_fraction) {
  for (const Vector* vector : {&scores, &trait, &residuals, &weights}) {
    require_size("each vector", vector->size(), basis.rows());
  }
  const GilRelease released;
  return std::make_shared<PseudoResponseNull>(
      basis, std::move(scores),
      EstimatingFunction{std::move(trait),
                         std::move(residuals),
                         std::move(weights),
                         {transform.first, transform.second},
                         {psi.first, psi.second}},
      PseudoResponseNull::Calibration{information_ratio, variance_ratio, tau, clipped_fraction});
}

Scanner* make_scanner(MatrixIn basis, std::vector<NullPointer> nulls,
                      const py::array_t<Index, py::array::c_style>& samples, double refit_below,
                      double report_below, double min_frequency, double min_count,
                      bool unequal_variances) {
  require_size("samples", samples.size(), basis.rows());
  for (const auto& null : nulls)
    require_size("a null model", null->direction().size(), basis.rows());
  const GilRelease released;
  return new Scanner(basis, std::move(nulls), {samples.data(), samples.data() + samples.size()},
                     {refit_below, report_below, min_frequency, min_count, unequal_variances});
}

// An array that owns the container's memory, which saves copying a large result.
template <class Item, class Container>
py::array move_to_array(Container items) {
  const auto* const owned = new Container(std::move(items));
  const py::capsule owner(owned, [](void* pointer) { delete static_cast<Container*>(pointer); });
  return py::array_t<Item>(owned->size(), reinterpret_cast<const Item*>(owned->data()), owner);
}

Matrix unwrap_factors(std::optional<Matrix> factors, const Scanner& scanner, Index variant_count) {
  if (!factors) return {};
  require_size("a column of factors", factors->rows(), scanner.phenotype_count());
  require_size("a row of factors", factors->cols(), variant_count);
  return std::move(*factors);
}

py::array scan_call_bytes(Scanner& scanner,
                          const py::array_t<std::uint8_t, py::array::c_style>& calls,
                          std::optional<Matrix> optional_factors) {
  const Index variant_count = calls.shape(0), width = calls.shape(1);
  scanner.require_samples(4 * width);
  const Matrix factors = unwrap_factors(std::move(optional_factors), scanner, variant_count);
  auto rows = (GilRelease(), scanner.scan_calls(calls.data(), variant_count, width, factors));
  return move_to_array<Association>(std::move(rows));
}

template <class Number>
py::array scan_dosage_columns(Scanner& scanner, DosageColumns<Number> dosages,
                              std::optional<Matrix> optional_factors, OptionalVector adjusted) {
  scanner.require_samples(dosages.rows());
  const Matrix factors = unwrap_factors(std::move(optional_factors), scanner, dosages.cols());
  const Vector squares =
      unwrap_optional_vector("adjusted_squares", std::move(adjusted), dosages.cols());
  auto rows = (GilRelease(), scanner.scan_dosages<Number>(dosages, squares, factors));
  return move_to_array<Association>(std::move(rows));
}

template <class Value>
ColumnField borrow_field(const py::array& values, Index row_count) {
  if (!py::isinstance<py::array_t<Value>>(values)) throw py::type_error("wrong dtype of a column");
  require_size("a column", values.shape(0), row_count);
  return {static_cast<const char*>(values.data()), values.strides(0)};
}

using ColumnArguments = std::tuple<py::array, std::optional<py::bytes>, std::optional<py::array>>;

py::array format_columns(const std::vector<ColumnArguments>& arguments, char separator) {
  const Index row_count = std::get<0>(arguments.at(0)).shape(0);
  std::vector<TableColumn> columns;
  for (const auto& [values, labels, neg_log10] : arguments) {
    const bool is_real = values.dtype().kind() == 'f';
    columns.push_back({is_real  ? ColumnType::real
                       : labels ? ColumnType::label
                                : ColumnType::integer,
                       is_real ? borrow_field<double>(values, row_count)
                               : borrow_field<std::int32_t>(values, row_count),
                       labels ? std::string_view(*labels) : std::string_view(),
                       neg_log10 ? borrow_field<double>(*neg_log10, row_count) : ColumnField()});
  }
  auto text = (GilRelease(), format_table(columns, row_count, separator));
  return move_to_array<std::uint8_t>(std::move(text));
}

void bind_association(py::module_& m) {
  PYBIND11_NUMPY_DTYPE(Association, variant, phenotype, calls, status, refitted, frequency, beta,
                       se, se_wald, t, p, neg_log10_p, tau, clipped);
  m.attr("RECORD_DTYPE") = py::dtype::of<Association>();
  m.attr("STATISTIC_BIN_COUNT") = kStatisticBins;
  m.attr("STATISTIC_BIN_WIDTH") = kStatisticBinWidth;
  m.def("format_table", format_columns, "columns"_a, "separator"_a);
  py::class_<NullModel, NullPointer>(m, "NullModel");
  m.def("make_huber_null", make_huber_null, "basis"_a, "residuals"_a, "tau"_a, "use_mad_rule"_a);
  m.def("make_pseudo_response_null", make_pseudo_response_null, "basis"_a, "scores"_a, "trait"_a,
        "residuals"_a, "weights"_a, "transform"_a, "psi"_a, "information_ratio"_a,
        "variance_ratio"_a, "tau"_a, "clipped_fraction"_a);
  py::class_<Scanner>(m, "Scanner")
      .def(py::init(&make_scanner), "basis"_a, "nulls"_a, "samples"_a, "refit_below"_a,
           "report_below"_a, "min_frequency"_a, "min_count"_a, "unequal_variances"_a)
      .def("scan_calls", scan_call_bytes, "calls"_a, "factors"_a = py::none())
      .def("scan_dosages", scan_dosage_columns<float>, "dosages"_a.noconvert(),
           "factors"_a = py::none(), "adjusted_squares"_a = py::none())
      .def("scan_dosages", scan_dosage_columns<double>, "dosages"_a, "factors"_a = py::none(),
           "adjusted_squares"_a = py::none())
      .def_property_readonly("counts", [](const Scanner& s) { return ScanCounts(s.counts()); });
}

const bool association_registered = register_submodule("association", bind_association);

}  // namespace
}  // namespace huberfit
