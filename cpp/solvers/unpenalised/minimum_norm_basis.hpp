// The basis of a matrix-free problem, which its fits do not need but their standard errors do.
#pragma once

#include "solvers/unpenalised/regression.hpp"

namespace huberfit {

// Returns a basis that whitens the design, as Whitening::basis does, and whose span contains every
// matrix-free fit. If columns are linearly dependent, conjugate gradients reach the fit of least
// standardised norm, not the one with zeros for the aliased columns.
Matrix compute_minimum_norm_basis(const RegressionProblem& problem);

}  // namespace huberfit
