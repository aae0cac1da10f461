// Sums of a loss over rows, in blocks that fit in the L1 cache.
#include "loss/loss.hpp"

namespace huberfit {
namespace {

constexpr Index kLossBlockRows = 512;
using LossBlock = Eigen::Matrix<double, Eigen::Dynamic, 1, 0, kLossBlockRows, 1>;

}  // namespace

double Loss::sum_values(VectorIn r, Weights w, double tau) const {
  double sum = 0;
  for (Index i = 0; i < r.size(); i += kLossBlockRows) {
    LossBlock values(std::min(kLossBlockRows, r.size() - i));
    value(r.segment(i, values.size()), tau, values);
    if (w.size()) {
      // A row of weight 0 may have an infinite loss.
      for (Index k = 0; k < values.size(); ++k) values[k] = w[i + k] > 0 ? w[i + k] * values[k] : 0;
    }
    sum += values.sum();
  }
  return sum;
}

ScoreSums Loss::compute_scores(VectorIn r, Weights w, double tau, VectorOut out) const {
  ScoreSums sums{};
  for (Index i = 0; i < r.size(); i += kLossBlockRows) {
    const Index count = std::min(kLossBlockRows, r.size() - i);
    LossBlock values(count);
    auto scores = out.segment(i, count);
    curvature(r.segment(i, count), tau, values);
    if (w.size()) {
      sums.curvature += values.dot(w.segment(i, count));
      psi(r.segment(i, count), tau, values);
      scores = values.cwiseProduct(w.segment(i, count));
      sums.squares += scores.dot(values);
    } else {
      sums.curvature += values.sum();
      psi(r.segment(i, count), tau, scores);
      sums.squares += scores.squaredNorm();
    }
  }
  return sums;
}

LineSums Loss::sum_along_line(VectorIn r, VectorIn u, double t, Weights w, double tau) const {
  LineSums sums{};
  for (Index i = 0; i < r.size(); i += kLossBlockRows) {
    const Index count = std::min(kLossBlockRows, r.size() - i);
    const auto change = u.segment(i, count);
    const LossBlock new_residuals = r.segment(i, count) - t * change;
    LossBlock values(count), weighted = change;
    if (w.size()) weighted.array() *= w.segment(i, count).array();
    psi(new_residuals, tau, values);
    sums.negative_slope += weighted.dot(values);
    curvature(new_residuals, tau, values);
    sums.curvature += weighted.cwiseProduct(values).dot(change);
  }
  return sums;
}

}  // namespace huberfit
