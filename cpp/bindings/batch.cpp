#include "batch/batch.hpp"

#include <pybind11/numpy.h>

#include <algorithm>

#include "batch/residual_structure.hpp"
#include "bindings/bindings.hpp"

namespace huberfit {
namespace {

BatchThreshold parse_batch_threshold(const std::variant<std::string, Vector>& tau, Index count) {
  if (const auto* const name = std::get_if<std::string>(&tau)) {
    if (*name == "auto") return {BatchRule::adaptive, {}};
    return {*name == "mad" ? BatchRule::mad : BatchRule::tuning_free, {}};
  }
  return {BatchRule::fixed, unwrap_optional_vector("tau", std::get<Vector>(tau), count)};
}

Responses make_responses(const Design& design, const StridedMatrix& values,
                         const StridedMatrix& precisions, std::vector<Index> blocks,
                         double correlation) {
  require_size("Y", values.rows(), design.rows());
  require_size("precision_weights", precisions.rows(), design.rows());
  if (precisions.cols() > 1) require_size("precision_weights", precisions.cols(), values.cols());
  if (!blocks.empty()) require_size("blocks", std::ssize(blocks), design.rows());
  if (std::ranges::any_of(blocks, [&](Index b) { return b < 0 || b >= design.rows(); })) {
    throw std::invalid_argument("blocks must be non-negative and less than the row count");
  }
  return {values, precisions, std::move(blocks), correlation};
}

py::tuple run_batch(const Design& design, StridedMatrix values, StridedMatrix precisions,
                    std::vector<Index> blocks, double correlation,
                    const std::variant<std::string, Vector>& tau, Matrix combinations,
                    std::vector<Matrix> hypotheses, Matrix threshold_contrasts,
                    double threshold_multiple, int threads) {
  require_size("combinations", combinations.cols(), design.cols());
  for (const Matrix& contrasts : hypotheses) {
    require_size("hypotheses", contrasts.cols(), design.cols());
  }
  if (threshold_contrasts.size()) {
    require_size("threshold_contrasts", threshold_contrasts.cols(), design.cols());
  }
  const BatchRequest request{
      design,
      make_responses(design, values, precisions, std::move(blocks), correlation),
      parse_batch_threshold(tau, values.cols()),
      std::move(combinations),
      std::move(hypotheses),
      std::move(threshold_contrasts),
      threshold_multiple};
  BatchFits fits = (GilRelease(), fit_batch(request, threads));
  const std::vector<Index> shape{values.cols(), std::ssize(request.hypotheses)};
  return py::make_tuple(std::move(fits.estimates), std::move(fits.standard_errors),
                        std::move(fits.clipping_shifts),
                        py::array_t<BatchRecord>(values.cols(), fits.records.data()),
                        py::array_t<WaldStatistics>(shape, fits.statistics.data()),
                        std::move(fits.observed_counts), std::move(fits.clipped_counts));
}

void bind_batch(py::module_& submodule) {
  PYBIND11_NUMPY_DTYPE(BatchRecord, tau, scale, clipped, n_used, rank, status);
  PYBIND11_NUMPY_DTYPE(WaldStatistics, effect_norm, residual_sd, variance_ratio, sandwich_df,
                       numerator_df, unscaled_se, tail_ratio);
  submodule.attr("STATUSES") =
      py::make_tuple("ok", "aliased", "least_squares", "untestable", "not_converged", "collapsed",
                     "too_few_samples", "not_finite");
  submodule.def("fit_batch", run_batch, "design"_a, "values"_a, "precisions"_a, "blocks"_a,
                "correlation"_a, "tau"_a, "combinations"_a, "hypotheses"_a, "threshold_contrasts"_a,
                "threshold_multiple"_a, "threads"_a);
  submodule.def(
      "compute_studentised_residuals",
      [](const Design& design, StridedMatrix values, StridedMatrix precisions,
         std::vector<Index> blocks, double correlation, int threads) {
        return compute_studentised_residuals(
            design, make_responses(design, values, precisions, std::move(blocks), correlation),
            threads);
      },
      "design"_a, "values"_a, "precisions"_a, "blocks"_a, "correlation"_a, "threads"_a,
      GilReleaseGuard());
  submodule.def(
      "estimate_block_correlations",
      [](const Design& design, StridedMatrix values, StridedMatrix precisions,
         std::vector<Index> blocks, double min_correlation, double max_correlation, int threads) {
        return estimate_block_correlations(
            design, make_responses(design, values, precisions, std::move(blocks), 0),
            min_correlation, max_correlation, threads);
      },
      "design"_a, "values"_a, "precisions"_a, "blocks"_a, "min_correlation"_a, "max_correlation"_a,
      "threads"_a, GilReleaseGuard());
  submodule.def(
      "compute_unscaled_standard_errors",
      [](const Design& design, const Matrix& combinations) {
        require_size("combinations", combinations.cols(), design.cols());
        return PatternModel(design, {}).compute_unscaled_standard_errors(combinations);
      },
      "design"_a, "combinations"_a, GilReleaseGuard());
}

const bool batch_registered = register_submodule("batch", bind_batch);

}  // namespace
}  // namespace huberfit
