// Conjugate gradients for A·x = b, where A is symmetric positive semi-definite.
#pragma once

#include <utility>

#include "base/parallel.hpp"

namespace huberfit {

// The recurrence of the search directions, for callers with their own preconditioner, constraints
// or stopping rule.
class ConjugateDirections {
 public:
  // Updates `direction` from the residual r = b − A·x and the preconditioned residual z = M⁻¹r.
  // `direction` must be finite; the first call after a restart sets it to z.
  void update_direction(VectorIn residual, VectorIn preconditioned, Vector& direction) {
    const double previous = std::exchange(inner_product_, residual.dot(preconditioned));
    direction = preconditioned + inner_product_ / previous * direction;
  }

  // The exact step length along that direction d, given curvature = dᵀ·A·d.
  double compute_step_length(double curvature) const { return inner_product_ / curvature; }

  void restart() { inner_product_ = kInfinity; }

 private:
  double inner_product_ = kInfinity;  // rᵀz
};

// Iterates from x = 0 until ‖b − A·x‖ ≤ tolerance·‖b‖. `multiply(v, out)` sets out = A·v. Stops at
// a direction without positive curvature, and returns b if that is the first direction.
template <class Multiply>
Vector solve_conjugate_gradient(Multiply multiply, VectorIn b, double tolerance,
                                int max_iterations) {
  Vector x = Vector::Zero(b.size()), direction = x, residual = b, product(b.size());
  const double target_norm2 = tolerance * tolerance * b.squaredNorm();
  ConjugateDirections recurrence;
  for (int k = 0; k < max_iterations && residual.squaredNorm() > target_norm2; ++k) {
    check_interrupt();
    recurrence.update_direction(residual, residual, direction);
    multiply(direction, product);
    const double curvature = direction.dot(product);
    if (!(curvature > 0)) return k == 0 ? direction : x;
    const double step_length = recurrence.compute_step_length(curvature);
    x += step_length * direction;
    residual -= step_length * product;
  }
  return x;
}

}  // namespace huberfit
