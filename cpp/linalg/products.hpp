// Eigen's matrix-matrix kernels, compiled once. Each instantiation costs seconds of build time, so
// other files call these functions.
#pragma once

#include "base/types.hpp"

namespace huberfit {

// out = a·b
void compute_product(MatrixIn a, MatrixIn b, MatrixOut out);

// out = aᵀ·b
void compute_cross_product(MatrixIn a, MatrixIn b, MatrixOut out);

}  // namespace huberfit
