// Newton's method for the generalized Huber loss, which is not convex.
#pragma once

#include "solvers/generalized/linked_loss.hpp"
#include "solvers/unpenalised/regression.hpp"

namespace huberfit {

// The local minimum of Σ w·L(y, Xβ) reached from the best column of `starts`. The
// problem gives the design, weights and basis. The result has no residuals and no τ.
RegressionFit minimise_linked_loss(const RegressionProblem& problem, const LinkedLoss& loss,
                                   MatrixIn starts, const RegressionOptions& options);

}  // namespace huberfit
