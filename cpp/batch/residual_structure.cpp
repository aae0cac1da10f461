#include "batch/residual_structure.hpp"

#include <cmath>
#include <map>
#include <numbers>
#include <utility>

#include "linalg/cholesky.hpp"

namespace huberfit {
namespace {

struct LeastSquaresModel : PatternModel {
  LeastSquaresModel(const Design& source, const RowPattern& pattern)
      : PatternModel(source, pattern), groups(pattern.group_by_block()) {
    if (rows() > rank()) span = compute_transposed_span();
  }

  Matrix span;
  std::vector<std::vector<Index>> groups;
};

// Runs body(index, model, residuals) for each response with residual variance. The residuals are
// scaled to unit norm.
template <class Body>
void for_each_residual_vector(const Design& design, const Responses& responses, int threads,
                              const Body& body) {
  std::vector<PatternCache<LeastSquaresModel>> models(threads);
  for_each_response(responses, threads, [&](const Response& response, int worker) {
    if (!response.finite || response.values.size() == 0) return;
    const LeastSquaresModel& model = models[worker].get(design, response.pattern);
    if (model.rows() <= model.rank()) return;
    Vector residuals = response.values / response.values.cwiseAbs().maxCoeff();
    response.pattern.whiten(residuals);
    const double rounding_norm = 1e3 * kEpsilon * residuals.norm();
    const Vector coordinates = model.span.lazyProduct(residuals);
    residuals -= model.span.transpose().lazyProduct(coordinates);
    if (residuals.norm() > rounding_norm) body(response.index, model, residuals.normalized());
  });
}

// −2 times the restricted log-likelihood of ρ, up to a constant. With γ = ρ/(1 − ρ), the inverse
// covariance of a block of m rows is proportional to I − 11ᵀ·γ/(1 + mγ), so the data enter only
// through the block sums of [U, r].
class CorrelationDeviance {
 public:
  CorrelationDeviance(const LeastSquaresModel& model, const Vector& residuals)
      : df_(model.rows() - model.rank()), gram_(model.rank() + 1, model.rank() + 1) {
    Vector sums(gram_.rows());
    for (const auto& group : model.groups) {
      sums.setZero();
      for (Index i : group) {
        sums.head(model.rank()) += model.span.col(i);
        sums[model.rank()] += residuals[i];
      }
      BlockSums& entry = sums_by_size_[std::ssize(group)];
      if (entry.count++ == 0) entry.outer_products.setZero(sums.size(), sums.size());
      entry.outer_products += sums.lazyProduct(sums.transpose());
    }
  }

  double operator()(double correlation) {
    const double gamma = correlation / (1 - correlation);
    double deviance = 0;
    gram_.setIdentity();
    for (const auto& [size, entry] : sums_by_size_) {
      gram_ -= gamma / (1 + size * gamma) * entry.outer_products;
      deviance += entry.count * std::log1p(size * gamma);
    }
    if (!factor_cholesky(gram_)) return kInfinity;
    const Index rank = gram_.rows() - 1;
    return deviance + 2 * gram_.diagonal().head(rank).array().log().sum() +
           2 * df_ * std::log(gram_(rank, rank));
  }

 private:
  struct BlockSums {
    Index count = 0;
    Matrix outer_products;
  };

  double df_;
  Matrix gram_;
  std::map<Index, BlockSums> sums_by_size_;
};

double minimise_by_golden_section(CorrelationDeviance& objective, double low, double high) {
  constexpr double kRatio = 1 / std::numbers::phi;
  double inner = low + kRatio * (high - low), inner_value = objective(inner);
  while (std::abs(high - low) > 1e-6) {
    const double probe = high + kRatio * (low - high), probe_value = objective(probe);
    if (probe_value < inner_value) {
      high = std::exchange(inner, probe);
      inner_value = probe_value;
    } else {
      low = std::exchange(high, probe);
    }
  }
  return inner;
}

}  // namespace

RowMatrix compute_studentised_residuals(const Design& design, const Responses& responses,
                                        int threads) {
  RowMatrix out = RowMatrix::Constant(responses.values.cols(), design.rows(), kNaN);
  for_each_residual_vector(
      design, responses, threads,
      [&](Index index, const LeastSquaresModel& model, const Vector& residuals) {
        const double df = model.rows() - model.rank();
        for (Index i = 0; i < model.rows(); ++i) {
          const double variance = 1 - model.span.col(i).squaredNorm();
          if (variance <= kMinResidualVariance) continue;
          out(index, model.pattern().source_row(i)) = residuals[i] * std::sqrt(df / variance);
        }
      });
  return out;
}

Vector estimate_block_correlations(const Design& design, const Responses& responses,
                                   double min_correlation, double max_correlation, int threads) {
  Vector out = Vector::Constant(responses.values.cols(), kNaN);
  for_each_residual_vector(
      design, responses, threads,
      [&](Index index, const LeastSquaresModel& model, const Vector& residuals) {
        const Index n = model.rows(), block_count = std::ssize(model.groups);
        if (n <= model.rank() + 2 || block_count < 2 || block_count >= n - 1) return;
        CorrelationDeviance deviance(model, residuals);
        out[index] = minimise_by_golden_section(deviance, min_correlation, max_correlation);
      });
  return out;
}

}  // namespace huberfit
