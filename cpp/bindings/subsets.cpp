#include "bindings/bindings.hpp"
#include "solvers/subsets/slopes.hpp"
#include "solvers/subsets/spatial_median.hpp"

namespace huberfit {
namespace {

void bind_subset_criteria(py::module_& area) {
  py::class_<Criterion>(area, "Criterion");
  py::class_<TrimmedSquares, Criterion>(area, "TrimmedSquares")
      .def(py::init<double>(), "fraction"_a);
  py::class_<BisquareScale, Criterion>(area, "BisquareScale")
      .def(py::init<double>(), "loss_fraction"_a);
  py::class_<MeanLoss, Criterion>(area, "MeanLoss")
      .def(py::init<std::string, double>(), "loss"_a, "tau"_a);
  py::class_<Consensus, Criterion>(area, "Consensus")
      .def(py::init<double, bool, Index, double, double>(), "tau"_a, "by_count"_a, "subset_size"_a,
           "confidence"_a, "stop_fraction"_a);
}

void bind_search_records(py::module_& area) {
  py::class_<SearchOptions>(area, "SearchOptions")
      .def(py::init<Index, Index, int, Index, Index, Index, Index, bool, int, double, std::uint64_t,
                    int>(),
           py::kw_only(), "trials"_a, "subset_size"_a = 0, "first_steps"_a = 2, "groups"_a = 5,
           "group_rows"_a = 320, "finalists"_a = 10, "restarts"_a = 0, "subsamples_only"_a = false,
           "max_steps"_a = 500, "tolerance"_a = 1e-9, "seed"_a = 0, "threads"_a = 1);
  using Result = const SearchResult&;
  py::class_<SearchResult>(area, "SearchResult")
      .def_property_readonly("coef", [](Result result) { return result.best.parameters; })
      .def_property_readonly("objective",
                             [](Result result) { return result.best.evaluation.objective; })
      .def_property_readonly("steps", [](Result result) { return result.best.steps; })
      .def_property_readonly("converged", [](Result result) { return result.best.converged; })
      .def_readonly("trials", &SearchResult::trials);
}

void bind_sample(py::module_& area) {
  using RowIndices = Eigen::Matrix<Index, Eigen::Dynamic, 1>;
  py::class_<Sample>(area, "Sample")
      .def(py::init([](const Design& design, const Vector& y, OptionalVector weights) {
             require_size("y", y.size(), design.rows());
             Vector counts = unwrap_optional_vector("weights", std::move(weights), design.rows());
             const GilRelease unlocked;
             return new Sample(design, y, std::move(counts));
           }),
           "design"_a, "y"_a, "weights"_a)
      .def_property_readonly("basis", [](const Sample& sample) { return sample.whitening().basis; })
      .def_property_readonly("aliased",
                             [](const Sample& sample) { return sample.whitening().aliased; })
      .def("compute_residuals",
           [](const Sample& sample, const Vector& coef) {
             require_size("coef", coef.size(), sample.cols());
             Vector residuals;
             sample.compute_residuals(coef, residuals);
             return residuals;
           })
      .def(
          "compute_squared_distances",
          [](const Sample& sample, const Vector& weights) {
            require_size("weights", weights.size(), sample.size());
            return EllipsoidModel::compute_squared_distances(sample, weights);
          },
          GilReleaseGuard())
      .def("fit_huber_start", &fit_huber_start, GilReleaseGuard())
      .def("search_ellipsoid", &search_ellipsoid, GilReleaseGuard())
      .def(
          "search",
          [](const Sample& sample, const Criterion& criterion, const SearchOptions& options,
             const std::vector<Vector>& starts) {
            if (options.trials < 1 && starts.empty())
              throw py::value_error("options.trials is 0 and starts is empty");
            for (const Vector& start : starts) require_size("start", start.size(), sample.cols());
            return search_regression(sample, criterion, options, starts);
          },
          GilReleaseGuard())
      .def(
          "compute_median_of_fits",
          [](const Sample& sample, const RowIndices& subsets, const SearchOptions& options) {
            return compute_median_of_fits(sample, Indices(subsets.data(), subsets.size()), options);
          },
          GilReleaseGuard());
}

void bind_subsets(py::module_& area) {
  bind_subset_criteria(area);
  bind_search_records(area);
  bind_sample(area);
  area.def(
      "compute_median_slope",
      [](const Vector& x, const Vector& y) {
        require_size("y", y.size(), x.size());
        return compute_median_slope(x, y);
      },
      GilReleaseGuard());
}

const bool subsets_registered = register_submodule("subsets", bind_subsets);

}  // namespace
}  // namespace huberfit
