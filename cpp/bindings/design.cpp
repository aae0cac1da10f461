#include <pybind11/numpy.h>

#include "bindings/bindings.hpp"
#include "design/row_scaled.hpp"
#include "design/sparse.hpp"
#include "design/standardisation.hpp"

namespace huberfit {
namespace {

template <class Scalar>
using Contiguous = py::array_t<Scalar, py::array::c_style>;

std::unique_ptr<DenseDesign> make_dense_design(const py::array_t<double>& values, bool intercept,
                                               OptionalVector weights) {
  const bool by_columns = values.flags() & py::array::f_style;
  if (values.ndim() != 2 || !(by_columns || values.flags() & py::array::c_style)) {
    throw std::invalid_argument("`values` must be a contiguous 2-D array");
  }
  return std::make_unique<DenseDesign>(
      values.data(), values.shape(0), values.shape(1), by_columns ? Order::columns : Order::rows,
      intercept, unwrap_optional_vector("weights", std::move(weights), values.shape(0)));
}

std::unique_ptr<SparseDesign> make_sparse_design(std::pair<Index, Index> shape, bool by_rows,
                                                 const Contiguous<std::int64_t>& starts,
                                                 const Contiguous<std::int32_t>& indices,
                                                 const Contiguous<double>& values, bool intercept,
                                                 OptionalVector weights) {
  const auto [rows, cols] = shape;
  const Index lines = by_rows ? rows : cols, length = by_rows ? cols : rows;
  require_size("indptr", starts.size(), lines + 1);
  const Index stored = starts.data()[lines];
  const auto is_out_of_range = [&](std::int32_t index) { return index < 0 || index >= length; };
  if (starts.data()[0] != 0 || !std::is_sorted(starts.data(), starts.data() + lines + 1) ||
      stored > std::min(indices.size(), values.size()) ||
      std::any_of(indices.data(), indices.data() + stored, is_out_of_range)) {
    throw std::invalid_argument("sparse X has indices outside its shape");
  }
  const CompressedMatrix matrix{
      rows,          cols,           by_rows ? Order::rows : Order::columns,
      starts.data(), indices.data(), values.data()};
  return std::make_unique<SparseDesign>(
      matrix, intercept, unwrap_optional_vector("weights", std::move(weights), rows));
}

std::unique_ptr<RowScaledDesign> make_row_scaled_design(const Design& inner, Vector factors) {
  require_size("factors", factors.size(), inner.rows());
  return std::make_unique<RowScaledDesign>(inner, std::move(factors));
}

Vector multiply_design(const Design& design, VectorIn coef) {
  require_size("coef", coef.size(), design.cols());
  Vector out(design.rows());
  design.multiply(coef, out);
  return out;
}

Vector multiply_design_transposed(const Design& design, VectorIn v) {
  require_size("v", v.size(), design.rows());
  Vector out(design.cols());
  design.multiply_transposed(v, out);
  return out;
}

RowMatrix copy_design_rows(const Design& design, const Contiguous<Index>& rows) {
  const Indices indices(rows.data(), rows.size());
  for (Index i : indices) {
    if (i < 0 || i >= design.rows()) {
      throw std::out_of_range("row index " + std::to_string(i) + " is out of range for " +
                              std::to_string(design.rows()) + " rows");
    }
  }
  RowMatrix out(rows.size(), design.cols());
  design.copy_rows(indices, out);
  return out;
}

Matrix compute_design_gram(const Design& design, OptionalVector weights,
                           const std::optional<Matrix>& basis) {
  const Vector row_weights = unwrap_optional_vector("weights", std::move(weights), design.rows());
  if (!basis) return design.compute_gram(row_weights);
  require_size("a column of the basis", basis->rows(), design.cols());
  return design.compute_gram_in_basis(row_weights, *basis);
}

std::pair<Vector, Vector> compute_design_standardisation(const Design& design,
                                                         OptionalVector weights) {
  const Vector row_weights = unwrap_optional_vector("weights", std::move(weights), design.rows());
  auto [means, scales] =
      compute_standardisation(design, normalise_weights(row_weights, design.rows()));
  return {std::move(means), std::move(scales)};
}

template <Vector (Design::*Convert)(Vector) const>
Vector convert_coef(const Design& design, Vector coef) {
  require_size("coef", coef.size(), design.cols());
  return (design.*Convert)(std::move(coef));
}

void bind_design(py::module_& m) {
  py::class_<Design>(m, "Design")
      .def_property_readonly("rows", &Design::rows)
      .def_property_readonly("cols", &Design::cols)
      .def_property_readonly("has_intercept", &Design::has_intercept)
      .def_property_readonly("centre", [](const Design& design) { return design.centre(); })
      .def("multiply", multiply_design, "coef"_a, GilReleaseGuard())
      .def("multiply_transposed", multiply_design_transposed, "v"_a, GilReleaseGuard())
      .def("copy_rows", copy_design_rows, "indices"_a)
      .def("compute_gram", compute_design_gram, "weights"_a = py::none(), "basis"_a = py::none(),
           GilReleaseGuard())
      .def("compute_standardisation", compute_design_standardisation, "weights"_a = py::none(),
           GilReleaseGuard())
      .def("uncentre_coef", convert_coef<&Design::uncentre_coef>, "coef"_a)
      .def("centre_coef", convert_coef<&Design::centre_coef>, "coef"_a);

  // Designs borrow their arrays, so those are never converted and are kept alive.
  py::class_<DenseDesign, Design>(m, "DenseDesign")
      .def(py::init(&make_dense_design), "values"_a.noconvert(), "intercept"_a, "weights"_a,
           py::keep_alive<1, 2>());
  py::class_<SparseDesign, Design>(m, "SparseDesign")
      .def(py::init(&make_sparse_design), "shape"_a, "by_rows"_a, "starts"_a.noconvert(),
           "indices"_a.noconvert(), "values"_a.noconvert(), "intercept"_a, "weights"_a,
           py::keep_alive<1, 4>(), py::keep_alive<1, 5>(), py::keep_alive<1, 6>());
  py::class_<RowScaledDesign, Design>(m, "RowScaledDesign")
      .def(py::init(&make_row_scaled_design), "inner"_a, "factors"_a, py::keep_alive<1, 2>());
}

const bool design_registered = register_submodule("design", bind_design);

}  // namespace
}  // namespace huberfit
