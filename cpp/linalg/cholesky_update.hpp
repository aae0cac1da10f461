// A Cholesky factor, H = L·Lᵀ, with rank-one updates in O(size²) each.
#pragma once

#include "base/types.hpp"

namespace huberfit {

class UpdatedCholesky {
 public:
  Index size() const { return size_; }
  auto lower() const { return storage_.topLeftCorner(size_, size_); }

  // Returns storage for a new H. The caller fills its lower triangle and factors it in place.
  MatrixOut reset(Index size);

  // Adds a last row to L.
  void append(VectorIn row, double diagonal);

  // Removes row and column k of H.
  void remove(Index k);

  // H ← H + sign·v·vᵀ, overwriting v. Returns false, leaving the factor invalid, if the result is
  // not positive definite.
  bool update(VectorOut v, double sign) { return update_from(0, v.data(), sign); }

 private:
  void reserve(Index size);
  bool update_from(Index first, double* v, double sign);

  Matrix storage_;
  Index size_ = 0;
};

}  // namespace huberfit
