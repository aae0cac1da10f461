#include "association/permutation/permutation.hpp"

#include "bindings/bindings.hpp"

namespace huberfit {
namespace {

std::pair<RowMatrix, RowMatrix> check_and_compute_permuted_statistics(
    Eigen::Ref<const RowMatrix> dosages, Vector norms, Eigen::Ref<const RowMatrix> basis,
    Eigen::Ref<const RowMatrix> scores, const std::vector<Index>& first_rows,
    const std::vector<Index>& stop_rows, Eigen::Ref<const RowMatrix> priors, Index permutations,
    std::uint64_t seed) {
  require_size("norms", norms.size(), dosages.rows());
  require_size("basis", basis.rows(), dosages.cols());
  require_size("scores", scores.cols(), dosages.cols());
  require_size("first_rows", std::ssize(first_rows), scores.rows());
  require_size("stop_rows", std::ssize(stop_rows), scores.rows());
  if (priors.size()) {
    require_size("priors", priors.rows(), scores.rows());
    require_size("priors", priors.cols(), dosages.rows());
  }
  if (permutations < 0 || dosages.cols() == 0)
    throw py::value_error("permutations must be non-negative and dosages must have a column");
  std::vector<VariantRange> windows;
  for (Index k = 0; k < scores.rows(); ++k) {
    if (first_rows[k] < 0 || first_rows[k] > stop_rows[k] || stop_rows[k] > dosages.rows())
      throw py::value_error("each window needs 0 <= first_row <= stop_row <= dosages.shape[0]");
    windows.push_back({first_rows[k], stop_rows[k]});
  }
  auto [maxima, sums] = compute_permuted_statistics(
      {dosages, std::move(norms), basis, scores, std::move(windows), priors}, permutations, seed);
  return {std::move(maxima), std::move(sums)};
}

void bind_permutation(py::module_& area) {
  area.def("compute_permuted_statistics", check_and_compute_permuted_statistics, "dosages"_a,
           "norms"_a, "basis"_a, "scores"_a, "first_rows"_a, "stop_rows"_a, "priors"_a,
           "permutations"_a, "seed"_a, GilReleaseGuard());
}

const bool permutation_registered = register_submodule("permutation", bind_permutation);

}  // namespace
}  // namespace huberfit
