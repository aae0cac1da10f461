#include "solvers/subsets/spatial_median.hpp"

#include <stdexcept>

#include "base/parallel.hpp"
#include "linalg/cholesky.hpp"

namespace huberfit {
namespace {

// One fit per row.
Matrix fit_subsets(const Sample& sample, Indices subsets, const SearchOptions& options) {
  constexpr Index kChunkSize = 64;
  const Index size = options.subset_size;
  const Index count = subsets.empty() ? options.trials : std::ssize(subsets) / size;
  Matrix fits(count, sample.cols());
  parallel_for((count + kChunkSize - 1) / kChunkSize, options.threads, [&](Index chunk, int) {
    Subset subset(sample);
    Vector coef;
    for (Index k = chunk * kChunkSize; k < std::min((chunk + 1) * kChunkSize, count); ++k) {
      if (size > 50) check_interrupt();
      RandomStream random(options.seed, k);
      if (subsets.empty()) subset.draw_rows(random, size);
      if (subsets.empty() || subset.assign(subsets.subspan(k * size, size))) {
        subset.fit(coef);
        fits.row(k) = coef;
      } else {
        fits(k, 0) = kNaN;
      }
    }
  });
  if (subsets.empty()) return fits;
  Index valid_count = 0;
  for (Index k = 0; k < count; ++k) {
    if (!std::isnan(fits(k, 0))) fits.row(valid_count++) = fits.row(k);
  }
  if (!valid_count) throw std::invalid_argument("no subset of the rows determines a fit");
  return fits.topRows(valid_count);
}

// Points in whitened coordinates: point = centre + scatter_factor·offset.
class PointCloud {
 public:
  explicit PointCloud(Matrix points) : offsets_{std::move(points), {}, {}} {
    const Index p = offsets_.cols();
    centre_.setZero(p);
    scatter_factor_.setIdentity(p, p);
    Vector medians(p);
    for (Index j = 0; j < p; ++j) medians[j] = selector_.median(offsets_.z.col(j));
    shift_centre(medians);
  }

  const Vector& centre() const { return centre_; }

  // Weiszfeld's iteration, with Vardi and Zhang's rule for points at the centre. Returns true if
  // the mean of the unit vectors to the points fell below `tolerance`.
  bool find_median(double tolerance, int max_steps, int& steps) {
    Vector negative_gradient(offsets_.cols());
    for (; steps < max_steps; ++steps) {
      check_interrupt();
      for (Index j = 0; j < negative_gradient.size(); ++j)
        negative_gradient[j] = offsets_.z.col(j).dot(inverse_distances_);
      const double coincident_count = (inverse_distances_.array() == 0).count(),
                   gradient_norm = negative_gradient.norm();
      if (gradient_norm <= coincident_count) return true;
      const double step_fraction = 1 - coincident_count / gradient_norm;
      shift_centre(negative_gradient * (step_fraction / inverse_distances_.sum()));
      if (gradient_norm * step_fraction <= tolerance * offsets_.size()) return true;
    }
    return false;
  }

  // One step of Tyler's scatter iteration. Returns false, and changes nothing, if the directions to
  // the points are already nearly isotropic.
  bool update_scatter() {
    const Index p = offsets_.cols();
    Matrix moments;
    offsets_.compute_moments(inverse_distances_.cwiseAbs2(), inverse_distances_, moments);
    auto factor = moments.topLeftCorner(p, p);
    if (factor.trace() < p) return false;
    factor *= p / factor.trace();
    if (!factor_cholesky(factor, 1e-14) || factor.diagonal().prod() > std::pow(0.95, p))
      return false;
    for (Index j = 0; j < p; ++j) {
      for (Index k = 0; k < j; ++k) offsets_.z.col(j) -= factor(j, k) * offsets_.z.col(k);
      offsets_.z.col(j) /= factor(j, j);
      scatter_factor_.col(j) *= factor(j, j);
      for (Index k = j + 1; k < p; ++k)
        scatter_factor_.col(j) += factor(k, j) * scatter_factor_.col(k);
    }
    shift_centre(Vector::Zero(p));
    return true;
  }

 private:
  // Shifts the centre and updates 1/distance to each point, which is 0 within rounding error.
  void shift_centre(const Vector& step) {
    inverse_distances_.setZero(offsets_.size());
    for (Index j = 0; j < step.size(); ++j) {
      centre_ += step[j] * scatter_factor_.col(j);
      offsets_.z.col(j).array() -= step[j];
      inverse_distances_ += offsets_.z.col(j).cwiseAbs2();
    }
    const double rounding_error = 1e-26 * (1 + centre_.squaredNorm());
    for (double& value : inverse_distances_)
      value = value > rounding_error ? 1 / std::sqrt(value) : 0;
  }

  SearchRows offsets_;
  Vector centre_, inverse_distances_;
  Matrix scatter_factor_;
  QuantileSelector selector_;
};

}  // namespace

SearchResult compute_median_of_fits(const Sample& sample, Indices subsets,
                                    const SearchOptions& options) {
  constexpr int kMaxScatterUpdates = 8;
  Matrix fits = fit_subsets(sample, subsets, options);
  SearchResult result{{}, fits.rows()};
  PointCloud cloud(std::move(fits));
  Candidate& median = result.best;
  for (int round = 0; round == 0 || (round <= kMaxScatterUpdates && cloud.update_scatter());
       ++round) {
    int steps = 0;
    median.converged = cloud.find_median(options.tolerance, options.max_steps, steps);
    median.steps = std::max({median.steps, steps, 1});
  }
  median.parameters = cloud.centre();
  return result;
}

}  // namespace huberfit
