#include "stats/tail_statistics.hpp"

#include "bindings/bindings.hpp"

namespace huberfit {
namespace {

// These run many times in each fit, so their optional arrays are borrowed instead of copied.
using OptionalVectorView = std::optional<Eigen::Ref<const Vector>>;

Eigen::Map<const Vector> view_optional_vector(const char* name, const OptionalVectorView& v,
                                              Index size) {
  if (!v) return {nullptr, 0};
  require_size(name, v->size(), size);
  return {v->data(), size};
}

void bind_tail_statistics(py::module_& m) {
  m.def("compute_clipped_sums", [](VectorIn r, const OptionalVectorView& weights,
                                   const OptionalVectorView& column, double centre, double tau) {
    const ClippedSums s =
        compute_clipped_sums(r, view_optional_vector("weights", weights, r.size()),
                             view_optional_vector("column", column, r.size()), centre, tau);
    return py::make_tuple(s.unclipped_weight, s.curvature, s.first_moment, s.second_moment,
                          s.clipped_weight, s.clipped_score);
  });
  m.def("count_by_magnitude", [](VectorIn r, const OptionalVectorView& weights,
                                 const OptionalVectorView& column, double centre, double scale) {
    return count_by_magnitude(r, view_optional_vector("weights", weights, r.size()),
                              view_optional_vector("column", column, r.size()), centre, scale);
  });
  m.def("combine_clipped_terms", [](VectorIn r, const OptionalVectorView& column,
                                    std::array<double, 3> first, std::array<double, 3> second) {
    return combine_clipped_terms(r, view_optional_vector("column", column, r.size()),
                                 {first[0], first[1], first[2]}, {second[0], second[1], second[2]});
  });
  m.def("compute_gap_weights", [](VectorIn counts) {
    require_size("counts", counts.size(), 2 * kMagnitudeBins);
    return compute_gap_weights(counts);
  });
  m.def("find_rows_with_gaps", [](const Eigen::Ref<const RowMatrix>& deviations, VectorIn scales) {
    require_size("scales", scales.size(), deviations.rows());
    const Vector none;
    std::vector<Index> indices;
    for (Index k = 0; k < deviations.rows(); ++k) {
      const Vector counts =
          count_by_magnitude(deviations.row(k).transpose(), none, none, 0, scales[k]);
      if (compute_gap_weights(counts).size()) indices.push_back(k);
    }
    return indices;
  });
  m.attr("MAGNITUDE_EDGES") = Vector(Vector::NullaryExpr(kMagnitudeBins, [](Index j) {
    return std::exp2(static_cast<double>(j - kUnitScaleBin) / kBinsPerOctave);
  }));
}

const bool tail_statistics_registered = register_submodule("tail_statistics", bind_tail_statistics);

}  // namespace
}  // namespace huberfit
