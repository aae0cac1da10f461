// The linear system of a Newton step on the kernel problem.
#pragma once

#include <stdexcept>
#include <vector>

#include "solvers/kernel/matrix.hpp"

namespace huberfit {

struct NotPositiveDefiniteError : std::runtime_error {
  NotPositiveDefiniteError()
      : std::runtime_error(
            "the kernel is not positive semi-definite on these rows, or alpha is too small for "
            "its precision; choose another kernel or a larger alpha") {}
};

using RowFlags = std::vector<char>;

// (K + diag(ridges))·x + b = right_side on the unclipped rows, with x = 0 on the others. With an
// intercept, b is determined by Σx = dual_sum; otherwise it is 0.
struct StepEquations {
  RowFlags unclipped;
  Vector right_side;
  double dual_sum = 0;
};

// Dual coefficients, an intercept, and the fitted values K·dual + intercept; or a change in them.
struct KernelPoint {
  explicit KernelPoint(Index rows) : dual(Vector::Zero(rows)), fitted(Vector::Zero(rows)) {}

  void add_scaled(double step_length, const KernelPoint& step) {
    dual += step_length * step.dual;
    fitted += step_length * step.fitted;
    intercept += step_length * step.intercept;
  }

  Vector dual, fitted;
  double intercept = 0;
};

}  // namespace huberfit
