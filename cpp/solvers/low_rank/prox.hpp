// The matrix elastic net, nuclear·‖B‖_* + ridge/2·‖B‖²_F, and its proximal map.
#pragma once

#include <functional>

#include "base/types.hpp"

namespace huberfit {

struct MatrixPenalty {
  double nuclear, ridge;
};

// Returns the right singular vectors of `tall` (rows ≥ columns) whose singular values exceed
// `threshold`. Python supplies it for large matrices, because the core does not link to LAPACK.
using SingularVectorFunction = std::function<Matrix(const Matrix& tall, double threshold)>;

// Minimises Σ_j curvature_j/2·‖B_j − target_j‖² + penalty(B) over the rows B_j, by ADMM.
class ScaledProx {
 public:
  ScaledProx(Index rows, Index cols, SingularVectorFunction compute_singular_vectors);

  // `linear_term` is curvature·target. Updates `result` until the optimality residual is small
  // relative to the total change, or below `tolerance`.
  void apply(const Matrix& linear_term, const Vector& curvature, MatrixPenalty penalty,
             double tolerance, Matrix& result);

  // An exact subgradient of the nuclear term at the last result. It warm-starts the next call.
  const Matrix& subgradient() const { return subgradient_; }
  Index rank() const { return rank_; }

 private:
  void threshold_singular_values(const Matrix& matrix, double threshold, Matrix& result);

  SingularVectorFunction compute_singular_vectors_;
  Matrix subgradient_, right_vectors_;
  Index rank_ = 0;
};

}  // namespace huberfit
