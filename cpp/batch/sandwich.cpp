#include "batch/sandwich.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/products.hpp"

namespace huberfit {

// With A_b = Q_bᵀQ_b and W_b = U_bᵀQ_b, the variance of trace(Ω) is twice
//   Σ k_b²·(|A_b|² − 2⟨A_b, W_bᵀW_b⟩) + |Σ k_b·W_b·W_bᵀ|².
SandwichEstimator::SandwichEstimator(const Matrix& directions, const Matrix& span,
                                     std::vector<std::vector<Index>> groups)
    : groups_(std::move(groups)) {
  const Index n = directions.rows(), q = directions.cols(), rank = span.rows();
  const Index count = groups_.empty() ? n : std::ssize(groups_);
  root_corrections_.setZero(count);
  interpolated_covariance_.setZero(q, q);
  // W_b has rank 1 for a single row, and is then stored as one column.
  const Index width = groups_.empty() ? 1 : q;
  Matrix scaled_loadings = Matrix::Zero(count * width, rank), gram(q, q), loadings(rank, q);
  double half_variance = 0;

  for (Index b = 0; b < count; ++b) {
    if (groups_.empty()) {
      const double weight = directions.row(b).squaredNorm(), h = span.col(b).squaredNorm();
      if (1 - h <= kMinResidualVariance) {
        interpolated_covariance_ += directions.row(b).transpose().lazyProduct(directions.row(b));
        continue;
      }
      const double k = 1 / (1 - h);
      root_corrections_[b] = std::sqrt(k);
      half_variance += k * k * weight * weight * (1 - 2 * h);
      scaled_loadings.row(b) = std::sqrt(k * weight) * span.col(b);
      continue;
    }
    gram.setZero();
    loadings.setZero();
    for (Index i : groups_[b]) {
      gram += directions.row(i).transpose().lazyProduct(directions.row(i));
      loadings += span.col(i).lazyProduct(directions.row(i));
    }
    const double weight = gram.trace(), residual_weight = weight - loadings.squaredNorm();
    if (residual_weight <= kMinResidualVariance * weight) {
      interpolated_covariance_ += gram;
      continue;
    }
    const double k = weight / residual_weight;
    root_corrections_[b] = std::sqrt(k);
    const double overlap = loadings.lazyProduct(gram).cwiseProduct(loadings).sum();
    half_variance += k * k * (gram.squaredNorm() - 2 * overlap);
    scaled_loadings.middleRows(b * q, q) = std::sqrt(k) * loadings.transpose();
  }
  Matrix loading_gram(rank, rank);
  compute_cross_product(scaled_loadings, scaled_loadings, loading_gram);
  half_variance += loading_gram.squaredNorm();
  df_ = q * q / std::max(half_variance, static_cast<double>(q * q) / (n - rank));
}

Matrix SandwichEstimator::compute_covariance(const Matrix& directions, VectorIn psi) const {
  Matrix scores(root_corrections_.size(), directions.cols());
  if (groups_.empty()) {
    scores = psi.cwiseProduct(root_corrections_).asDiagonal() * directions;
  } else {
    scores.setZero();
    for (Index b = 0; b < scores.rows(); ++b) {
      for (Index i : groups_[b]) scores.row(b) += root_corrections_[b] * psi[i] * directions.row(i);
    }
  }
  return scores.transpose().lazyProduct(scores) + interpolated_covariance_;
}

}  // namespace huberfit
