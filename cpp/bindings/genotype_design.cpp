#include "design/genotype_design.hpp"

#include "bindings/bindings.hpp"
#include "design/marker_storage.hpp"

namespace huberfit {
namespace {

using TileArray = py::array_t<std::uint8_t, py::array::c_style>;

void require_tiles(const TileArray& tiles, Index sample_count, Index marker_count) {
  if (tiles.size() >= GenotypeTiles{sample_count}.count_bytes(marker_count)) return;
  throw std::invalid_argument("tiles is too small for " + std::to_string(marker_count) +
                              " markers of " + std::to_string(sample_count) + " samples");
}

MarkerStatistics store_marker_rows(const TileArray& calls,
                                   const py::array_t<Index, py::array::c_style>& samples,
                                   double min_frequency, double max_missing_rate,
                                   Index first_marker, TileArray tiles, int threads) {
  const Index marker_count = calls.shape(0), width = calls.shape(1);
  const Indices indices(samples.data(), samples.size());
  require_tiles(tiles, samples.size(), first_marker + marker_count);
  for (const Index i : indices) {
    if (i < 0 || i >= 4 * width) throw std::invalid_argument("a sample index is out of range");
  }
  std::uint8_t* const out = tiles.mutable_data();
  return GilRelease(), store_markers(calls.data(), marker_count, width, indices,
                                     {min_frequency, max_missing_rate}, first_marker, out, threads);
}

GenotypeDesign make_genotype_design(const TileArray& tiles, Index sample_count, Vector means,
                                    Vector inverse_scales) {
  require_size("inverse_scales", inverse_scales.size(), means.size());
  require_tiles(tiles, sample_count, means.size());
  return {tiles.data(), sample_count, std::move(means), std::move(inverse_scales)};
}

template <bool Transposed>
FloatRows multiply_genotypes(const GenotypeDesign& design, FloatRowsIn vectors, bool precise,
                             int threads) {
  require_size("each vector", vectors.cols(), Transposed ? design.rows() : design.cols());
  const GilRelease released;
  FloatRows out(vectors.rows(), Transposed ? design.cols() : design.rows());
  (design.*(Transposed ? &GenotypeDesign::multiply_transposed_rounded
                       : &GenotypeDesign::multiply_rounded))(vectors, precise, threads, out);
  return out;
}

FloatRows copy_genotype_columns(const GenotypeDesign& design, const std::vector<Index>& markers) {
  const GilRelease released;
  FloatRows out(markers.size(), design.rows());
  Vector column(design.rows());
  for (Index k = 0; k < out.rows(); ++k) {
    if (markers[k] < 0 || markers[k] >= design.cols()) throw std::out_of_range("marker index");
    design.copy_column(markers[k], column);
    out.row(k) = column.transpose().cast<float>();
  }
  return out;
}

void bind_genotype_design(py::module_& m) {
  m.def(
      "count_tile_bytes",
      [](Index samples, Index markers) { return GenotypeTiles{samples}.count_bytes(markers); },
      "sample_count"_a, "marker_count"_a);
  m.def("store_markers", store_marker_rows, "calls"_a, "samples"_a, "min_frequency"_a,
        "max_missing_rate"_a, "first_marker"_a, "tiles"_a.noconvert(), "threads"_a);
  py::class_<GenotypeDesign, Design>(m, "GenotypeDesign")
      .def(py::init(&make_genotype_design), "tiles"_a.noconvert(), "sample_count"_a, "means"_a,
           "inverse_scales"_a, py::keep_alive<1, 2>())
      .def("multiply_rounded", multiply_genotypes<false>, "coefs"_a, "precise"_a = false,
           "threads"_a = 1)
      .def("multiply_transposed_rounded", multiply_genotypes<true>, "vectors"_a,
           "precise"_a = false, "threads"_a = 1)
      .def("copy_columns", copy_genotype_columns, "markers"_a);
}

const bool genotype_design_registered = register_submodule("genotype_design", bind_genotype_design);

}  // namespace
}  // namespace huberfit
