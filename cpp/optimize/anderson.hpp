// Anderson acceleration of a fixed-point iteration x ← x + mixing·residual(x).
#pragma once

#include <algorithm>
#include <vector>

#include "base/types.hpp"

namespace huberfit {

// Keeps the secant pairs (change in x, decrease in the residual) of the last steps. The projection
// of the residual on those decreases is cancelled by the pairs, and the remainder by a mixing step.
class Anderson {
 public:
  // A pair is ignored if orthogonalising it against the newer pairs leaves less than
  // `drop_tolerance` of its squared norm.
  explicit Anderson(int memory = 3, double drop_tolerance = 1e-2)
      : secants_(memory), drop_tolerance_(drop_tolerance) {}

  void reset() { record_count_ = 0; }

  // Records the residual at a new x. `step` leads there from the previous x, and is unused in the
  // first call after a reset.
  void record_iterate(VectorIn step, VectorIn residual) {
    if (record_count_++ > 0) {
      std::rotate(secants_.begin(), secants_.end() - 1, secants_.end());
      secants_[0].step = step;
      secants_[0].decrease = residual_ - residual;
    }
    residual_ = residual;
  }

  // Returns the accelerated step from the last recorded x.
  const Vector& compute_step(double mixing = 1) {
    remainder_ = residual_;
    step_.setZero(residual_.size());
    for (int k = 0; k < std::min<int>(record_count_ - 1, secants_.size()); ++k) {
      Secant& secant = secants_[k];
      const double norm2_before = secant.decrease.squaredNorm();
      for (int newer = 0; newer < k; ++newer) {
        const double coefficient = secants_[newer].compute_coefficient(secant.decrease);
        secant.decrease -= coefficient * secants_[newer].decrease;
        secant.step -= coefficient * secants_[newer].step;
      }
      const double norm2 = secant.decrease.squaredNorm();
      secant.inverse_norm2 = norm2 > drop_tolerance_ * norm2_before ? 1 / norm2 : 0;
      const double coefficient = secant.compute_coefficient(remainder_);
      remainder_ -= coefficient * secant.decrease;
      step_ += coefficient * secant.step;
    }
    return step_ += mixing * remainder_;
  }

  // The result of the last compute_step().
  const Vector& last_step() const { return step_; }

 private:
  struct Secant {
    Vector step, decrease;
    double inverse_norm2 = 0;  // 0 if the pair is ignored

    double compute_coefficient(const Vector& v) const { return decrease.dot(v) * inverse_norm2; }
  };

  std::vector<Secant> secants_;  // newest first
  double drop_tolerance_;
  Vector step_, residual_, remainder_;
  int record_count_ = 0;
};

}  // namespace huberfit
