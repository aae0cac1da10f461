#include "batch/wald_test.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/projection.hpp"
#include "stats/h1_variance.hpp"

namespace huberfit {
namespace {

// Proposal 2 clips at 1.5·σ, and E min(Z², 1.5²) is its target for a standard normal Z.
constexpr double kScaleClip = 1.5, kScaleTarget = 0.7784652161744700;

// With few samples behind a contrast, clipping near σ would make the Wald test liberal.
constexpr double kSmallSampleWidening = 3;

// Fewer residual degrees of freedom cannot distinguish an outlier from chance agreement of the
// rest.
constexpr double kMinClippingDf = 4;

// The weight of all rows in σ, so that one outlier in a group of three does not determine it.
constexpr double kPooledScaleDf = 2;

// Local variances are estimated from residuals clipped at this multiple of the pilot fit's τ.
constexpr double kLocalVarianceClip = 3;

// Keeps the standard error finite when nearly all rows of a group are clipped.
constexpr double kMinUnclippedFraction = 0.2;

// In units of residual_sd. The part of a residual beyond this is an error, not skewness.
constexpr double kMaxExcess = 10;

Matrix build_smoother(const Matrix& directions) {
  Vector constant = Vector::Constant(directions.rows(), 1 / std::sqrt(directions.rows()));
  project_out(directions, constant);
  if (constant.norm() < 1e-6) return directions;
  Matrix smoother(directions.rows(), directions.cols() + 1);
  smoother << directions, constant.normalized();
  return smoother;
}

}  // namespace

WaldTest::WaldTest(const PatternModel& model, const Matrix& contrasts, const Matrix& span)
    : contrasts_(model.orthonormalise(contrasts)),
      sandwich_(contrasts_.directions, span, model.pattern().group_by_block()),
      smoother_(build_smoother(contrasts_.directions)),
      rank_(model.rank()),
      unscaled_se_(model.compute_unscaled_standard_errors(contrasts.topRows(1))[0]) {
  const Vector residual_variances = 1 - span.colwise().squaredNorm().transpose().array();
  const auto has_residual = residual_variances.array() > kMinResidualVariance;
  studentising_factors_ = has_residual.select(residual_variances.array().rsqrt(), 0.0);
  // The floor gives weights to the other rows if all that carry the contrast are interpolated.
  row_weights_ =
      has_residual.select(contrasts_.directions.rowwise().squaredNorm().array().max(1e-30), 0.0);
  inverse_smoother_leverages_ = smoother_.rowwise().squaredNorm().cwiseMax(1e-30).cwiseInverse();
  const double n = model.rows(), df = n - rank_;
  normal_kurtosis_ = 3 * n * residual_variances.squaredNorm() / (df * (df + 2));
}

// Σ_j H_ij²·x_j/H_ii, for the hat matrix H of [Q, 1]. In a comparison of groups, that is the mean
// of x in row i's group.
Vector WaldTest::compute_local_means(VectorIn x) const {
  const Matrix weighted = x.asDiagonal() * smoother_;
  const Matrix moments = smoother_.transpose().lazyProduct(weighted);
  Vector sums = Vector::Zero(x.size());
  for (Index k = 0; k < moments.cols(); ++k) {
    sums += smoother_.lazyProduct(moments.col(k)).cwiseProduct(smoother_.col(k));
  }
  return sums.cwiseProduct(inverse_smoother_leverages_);
}

double WaldTest::compute_threshold(const ResponseFit& pilot, double multiple) const {
  const double n = pilot.psi.size(), df = sandwich_.df();
  if (n - rank_ < kMinClippingDf) return kInfinity;
  const Vector residuals = pilot.residuals.cwiseProduct(studentising_factors_);
  const Vector squares =
      (residuals.cwiseAbs().cwiseMin(kLocalVarianceClip * pilot.tau) / pilot.psi_norm).cwiseAbs2();
  Vector weights = compute_local_means(squares).cwiseMax(1e-30).cwiseProduct(row_weights_);
  weights = (df / weights.sum() * weights.array() + kPooledScaleDf / n) / (df + kPooledScaleDf);
  const double clip =
      solve_censored_equation(residuals, weights, kScaleTarget / (kScaleClip * kScaleClip));
  // The bound prevents a τ near 0 when the rows that carry the contrasts are tied.
  const double sigma = std::max(clip / kScaleClip, pilot.psi_norm / std::sqrt(n));
  return (multiple + kSmallSampleWidening / df) * sigma;
}

WaldStatistics WaldTest::compute_statistics(const ResponseFit& fit) const {
  const double n = fit.psi.size(), df = n - rank_;
  // A row's influence is ψ/mean(ψ′), and a group with a larger variance is clipped more often.
  Vector scores = fit.psi / fit.psi_norm, curvatures = Vector::Ones(scores.size());
  if (fit.clipped > 0) {
    curvatures = (fit.residuals.array().abs() <= fit.tau).cast<double>();
    const Vector means = compute_local_means(curvatures).cwiseMax(kMinUnclippedFraction);
    scores.array() /= means.array();
    curvatures.array() /= means.array();
  }
  const double score_norm = scores.norm(),
               unclipped = std::max(1 - fit.clipped, kMinUnclippedFraction);
  const double residual_sd =
      compute_h1_scale(score_norm * fit.psi_norm, {1, 1 / unclipped - 1}, n, rank_);
  scores /= score_norm;
  // The influence of each row on log(residual_sd²), through ψ² and through mean(ψ′).
  const double influence_variance =
      (n * scores.array().square() - 2 * curvatures.array() + 1).square().mean();
  // A sum over a block of m rows has 1/m of a row's excess kurtosis.
  const double excess_ratio =
      normal_kurtosis_ > 1 + 1e-6 ? influence_variance / (normal_kurtosis_ - 1) - 1 : 0;

  const Vector effects = contrasts_.weights.lazyProduct(fit.coef);
  const Matrix covariance =
      sandwich_.compute_covariance(contrasts_.directions, std::sqrt(df) * scores);
  const double trace = covariance.trace();
  return {.effect_norm = effects.size() == 1 ? effects[0] : effects.stableNorm(),
          .residual_sd = residual_sd,
          .variance_ratio = trace / effects.size(),
          .sandwich_df = sandwich_.df(),
          .numerator_df = trace > 0 ? 1 / (covariance / trace).squaredNorm() : 1,
          .unscaled_se = unscaled_se_,
          .tail_ratio = 1 + excess_ratio * sandwich_.block_count() / n};
}

Vector WaldTest::compute_clipping_shifts(const ResponseFit& fit, double residual_sd) const {
  const Vector excess =
      ((fit.residuals - fit.psi) / residual_sd).cwiseMax(-kMaxExcess).cwiseMin(kMaxExcess);
  return contrasts_.directions.transpose().lazyProduct(excess);
}

}  // namespace huberfit
