// A phenotype's fit without any variant, and the score test against it.
#pragma once

#include <optional>

#include "association/records.hpp"
#include "design/dense.hpp"
#include "solvers/unpenalised/regression.hpp"

namespace huberfit {

// A variant for a refit: g̃, which is 0 where the call is missing.
struct AdjustedDosages {
  Vector values;
  Vector weights;  // 0 for a missing call and 1 otherwise; empty if none is missing
};

// Scratch space for refits on one basis of covariates. One per thread.
struct RefitWorkspace {
  const Matrix& basis;
  Matrix columns = {};
  std::optional<DenseDesign> design = {};
  std::optional<RegressionProblem> problem = {};
  RegressionSolver solver = {};
};

// The statistic of one variant, before any correction of its tail.
struct ScoreStatistic {
  double df;
  double correlation;  // between g̃ and the score vector
  double t;
  double beta;         // one Newton step from the null fit
  double null_error;   // the standard error of beta if the variant explains nothing
  double unexplained;  // the fraction of the score vector's variance that the variant leaves
};

// The score of a variant is g̃ᵀs, for a vector s that subclasses supply. Under the null hypothesis
// the entries of s are exchangeable, up to a constant factor in the score's variance.
class NullModel {
 public:
  virtual ~NullModel() = default;

  const Vector& direction() const { return direction_; }  // s/‖s‖, orthogonal to the covariates
  // The same for the squares of s; empty unless the test allows for a variance that depends on g.
  const Vector& variance_direction() const { return variance_direction_; }

  ScoreStatistic compute_statistic(const Variant& variant, const Score& score) const;

  // Whether set_p_value() reads the variant's levels.
  bool needs_saddlepoint(const ScoreStatistic& statistic) const;

  // Sets row.t and the p-value.
  void set_p_value(const Variant& variant, const ScoreStatistic& statistic, Association& row) const;

  // The same, given an estimate of the variance of score.value.
  void set_studentised_p_value(const ScoreStatistic& statistic, const Score& score, double variance,
                               Association& row) const;

  // Sets the effect to the Newton step, which for least squares is exact.
  void set_one_step_effect(const ScoreStatistic& statistic, Association& row) const;

  // Replaces that effect by the fit with the variant.
  virtual void refit(const Variant& variant, const ScoreStatistic& statistic,
                     const AdjustedDosages& dosages, RefitWorkspace& workspace,
                     Association& row) const = 0;

  // Each sample's weight in the fit of the covariates.
  virtual Vector compute_curvature() const { return Vector::Ones(direction_.size()); }

 protected:
  // `basis` is orthonormal and spans the covariates.
  NullModel(MatrixIn basis, Vector scores, double tau);

  void enable_variance_correction(MatrixIn basis);

  static void set_log_p(double log_p, Association& row);
  static void set_effect(double beta, double se_wald, Association& row);

  double tau_, clipped_fraction_ = 0;
  double slope_ = 1;           // the expected score is beta·slope·Σg̃²
  double variance_ratio_ = 1;  // the score's variance, over that for exchangeable entries
  double error_factor_ = 1;    // a small-sample correction of the Wald standard error

 private:
  Vector direction_, variance_direction_;
  double norm_ = 0, variance_norm_ = 0;
  Index rank_;
  ScoreDistribution distribution_;
};

// ‖x‖, without overflow or underflow.
double compute_scaled_norm(VectorIn x);

}  // namespace huberfit
