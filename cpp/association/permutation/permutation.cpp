#include "association/permutation/permutation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "association/permutation/linkage.hpp"
#include "association/permutation/panel.hpp"
#include "base/parallel.hpp"

namespace huberfit {
namespace {

// One stream of permutations, generated a panel at a time. std::shuffle is not portable.
class PermutationStream {
 public:
  PermutationStream(Index samples, std::uint64_t seed)
      : engine_(seed), order_(samples), sources_(samples * Panel::kWidth) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  void advance() {
    for (int lane = 0; lane < Panel::kWidth; ++lane) {
      for (Index i = std::ssize(order_) - 1; i >= 0; --i) {
        std::swap(order_[i], order_[engine_() % static_cast<std::uint64_t>(i + 1)]);
        sources_[i * Panel::kWidth + lane] = order_[i];
      }
    }
  }

  void apply(const double* values, std::vector<Panel>& out) const {
    const std::int32_t* source = sources_.data();
    for (Panel& panel : out)
      for (int lane = 0; lane < Panel::kWidth; ++lane)
        panel.set(lane, static_cast<float>(values[*source++]));
  }

 private:
  std::mt19937_64 engine_;
  std::vector<std::int32_t> order_, sources_;
};

// v ← v − basis·basisᵀ·v for a panel of vectors.
class PanelProjector {
 public:
  explicit PanelProjector(const Eigen::Ref<const RowMatrix>& basis)
      : basis_(basis.cast<float>()), coordinates_(basis.cols()) {}

  // Returns the squared norms of the results.
  Panel residualise(std::vector<Panel>& v) {
    // Tiles keep their part of v in the first-level cache while every column passes over it.
    constexpr Index kTile = 16384 / sizeof(Panel);
    const Index samples = basis_.rows(), rank = basis_.cols();
    std::ranges::fill(coordinates_, Panel{});
    for (Index start = 0; start < samples; start += kTile) {
      const Index stop = std::min(start + kTile, samples);
      for (Index k = 0; k < rank; ++k) {
        Panel sum = coordinates_[k];
        for (Index i = start; i < stop; ++i) sum.add(basis_(i, k), v[i]);
        coordinates_[k] = sum;
      }
    }
    Panel squares;
    for (Index i = 0; i < samples; ++i) {
      Panel residual = v[i];
      for (Index k = 0; k < rank; ++k) residual.add(-basis_(i, k), coordinates_[k]);
      v[i] = residual;
      squares.add_square(residual);
    }
    return squares;
  }

 private:
  Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> basis_;
  std::vector<Panel> coordinates_;
};

// Scales each vector of the panel to unit norm, or to zero if it is only rounding error.
void normalise_lanes(std::vector<Panel>& v, const Panel& squared_norms) {
  constexpr float kMinSquaredNorm = 1e-8f;
  Panel factors;
  for (int lane = 0; lane < Panel::kWidth; ++lane)
    if (squared_norms[lane] > kMinSquaredNorm)
      factors.set(lane, 1 / std::sqrt(squared_norms[lane]));
  for (Panel& values : v) values.multiply(factors);
}

// The statistics of r² = (g·v)²/‖M·g‖² over a window. As v = M·v, the sparse g replaces the dense
// M·g.
class WindowScanner {
 public:
  struct Totals {
    Panel maxima, sums;
  };

  explicit WindowScanner(const PermutationProblem& problem)
      : windows_(problem.windows),
        priors_(problem.priors.cast<float>()),
        inverse_squares_(problem.norms.array().square().inverse().cast<float>()),
        exponent_scale_(static_cast<float>((problem.basis.rows() - problem.basis.cols() - 1) *
                                           std::numbers::log2e / 2)),
        linked_(link_variants(problem.dosages, {0, problem.dosages.rows()})) {
    // A window's first variants may have parents outside it, so they are linked again.
    for (const VariantRange window : windows_)
      heads_.push_back(link_variants(problem.dosages, {window.first, get_head_end(window)}));
  }

  Totals scan_window(Index phenotype, const std::vector<Panel>& v) {
    const VariantRange window = windows_[phenotype];
    const float* priors = priors_.size() ? priors_.row(phenotype).data() : nullptr;
    Totals totals;
    scan_range(heads_[phenotype], {window.first, get_head_end(window)}, priors, v, totals);
    scan_range(linked_, {get_head_end(window), window.last}, priors, v, totals);
    return totals;
  }

 private:
  static Index get_head_end(VariantRange window) {
    return std::min(window.first + kLookback, window.last);
  }

  void scan_range(const LinkedVariants& linked, VariantRange range, const float* priors,
                  const std::vector<Panel>& v, Totals& totals) {
    for (Index j = range.first; j < range.last; ++j) {
      const Index parent = linked.parent(j);
      Panel sum = products_[parent == LinkedVariants::kNoParent ? kLookback : parent % kLookback];
      for (const auto [sample, value] : linked.get_terms(j)) sum.add(value, v[sample]);
      Panel& product = products_[j % kLookback];
      product = sum;
      totals.maxima.update_max_square(inverse_squares_[j], sum);
      if (priors)
        totals.sums.add_exp2_square(priors[j], exponent_scale_ * inverse_squares_[j], product);
    }
  }

  const std::vector<VariantRange>& windows_;
  Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> priors_;
  Eigen::VectorXf inverse_squares_;
  float exponent_scale_;
  LinkedVariants linked_;
  std::vector<LinkedVariants> heads_;
  std::vector<Panel> products_{kLookback + 1};  // of the latest variants, then a panel of zeros
};

}  // namespace

PermutedStatistics compute_permuted_statistics(const PermutationProblem& problem,
                                               Index permutations, std::uint64_t seed) {
  const Index samples = problem.dosages.cols(), phenotypes = problem.scores.rows();
  PermutationStream stream(samples, seed);
  PanelProjector projector(problem.basis);
  WindowScanner scanner(problem);
  std::vector<Panel> permuted(samples);
  PermutedStatistics result{RowMatrix(phenotypes, permutations),
                            RowMatrix(phenotypes, permutations)};
  for (Index offset = 0; offset < permutations; offset += Panel::kWidth) {
    stream.advance();
    for (Index k = 0; k < phenotypes; ++k) {
      check_interrupt();
      stream.apply(problem.scores.row(k).data(), permuted);
      normalise_lanes(permuted, projector.residualise(permuted));
      const auto [maxima, sums] = scanner.scan_window(k, permuted);
      for (int lane = 0; lane < Panel::kWidth && offset + lane < permutations; ++lane) {
        result.maxima(k, offset + lane) = std::min(maxima[lane], 1.0f);
        result.sums(k, offset + lane) = sums[lane];
      }
    }
  }
  return result;
}

}  // namespace huberfit
