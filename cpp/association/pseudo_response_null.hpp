// The null model of a pseudo-response: the adaptive score, with or without a mixed model.
#pragma once

#include <array>

#include "association/null_model.hpp"

namespace huberfit {

// Interpolates between knots, and is constant outside them. Without knots it is the identity.
class PiecewiseLinear {
 public:
  static constexpr int kMaxKnots = 63;
  struct Point {
    double value, slope;
  };

  PiecewiseLinear(VectorIn knots, VectorIn values);

  Point operator()(double x) const {
    if (is_identity_) return {x, 1};
    int index = 0;  // becomes the number of knots up to x
    for (int step = (kMaxKnots + 1) / 2; step; step /= 2) {
      index += step * (x >= starts_[index + step]);
    }
    return {points_[index].value + points_[index].slope * (x - starts_[index]),
            points_[index].slope};
  }

 private:
  bool is_identity_;
  std::array<double, kMaxKnots + 1> starts_;
  std::array<Point, kMaxKnots + 1> points_{};
};

// Sample i contributes φ_i(y) = weights_i·ψ(residuals_i + transform(y) − transform(trait_i)), in
// the trait's units: the mean of φ′ is 1.
struct EstimatingFunction {
  Vector trait, residuals, weights;
  PiecewiseLinear transform, psi;
};

class PseudoResponseNull final : public NullModel {
 public:
  struct Calibration {
    double information_ratio;  // gᵀPg/Σg̃² for an average variant; 1 without a mixed model
    double variance_ratio;
    double tau, clipped_fraction;  // for the report; an infinite tau means a Gaussian model
  };

  PseudoResponseNull(MatrixIn basis, Vector scores, EstimatingFunction function,
                     const Calibration& calibration);

  void refit(const Variant& variant, const ScoreStatistic& statistic,
             const AdjustedDosages& dosages, RefitWorkspace& workspace,
             Association& row) const override;

 private:
  // With φ evaluated at trait − beta·g.
  struct Sums {
    double score;        // Σ g·φ
    double information;  // Σ g²·φ′
    double scale;        // sd(φ)/mean(φ′)
  };
  Sums compute_sums(const Vector& dosages, double beta) const;

  EstimatingFunction function_;
  // φ at beta = 0, and its scale. The first refit computes them; a model serves one thread.
  mutable Vector null_values_;
  mutable double null_scale_ = 0;
};

}  // namespace huberfit
