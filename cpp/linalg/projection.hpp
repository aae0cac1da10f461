// Orthogonal projection, by modified Gram-Schmidt.
#pragma once

#include "base/types.hpp"

namespace huberfit {

// x ← x − basis·basisᵀ·x, for a `basis` with orthonormal columns.
void project_out(const auto& basis, auto& x) {
  for (Index k = 0; k < basis.cols(); ++k) x -= basis.col(k).dot(x) * basis.col(k);
}

}  // namespace huberfit
