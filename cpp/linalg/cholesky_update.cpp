#include "linalg/cholesky_update.hpp"

#include <algorithm>
#include <cmath>

namespace huberfit {

void UpdatedCholesky::reserve(Index size) {
  if (size <= storage_.rows()) return;
  // An odd number of cache lines per column keeps a row from falling into one cache set.
  const Index capacity = (size + size / 4) / 16 * 16 + 24;
  Matrix new_storage(capacity, capacity);
  for (Index j = 0; j < size_; ++j) std::copy_n(&storage_(j, j), size_ - j, &new_storage(j, j));
  storage_.swap(new_storage);
}

MatrixOut UpdatedCholesky::reset(Index size) {
  size_ = 0;
  reserve(size);
  size_ = size;
  return storage_.topLeftCorner(size, size);
}

void UpdatedCholesky::append(VectorIn row, double diagonal) {
  reserve(size_ + 1);
  for (Index j = 0; j < size_; ++j) storage_(size_, j) = row[j];
  storage_(size_, size_) = diagonal;
  ++size_;
}

void UpdatedCholesky::remove(Index k) {
  --size_;
  if (k == size_) return;
  // The block below and right of k absorbs column k's contribution to H.
  Vector removed_column = storage_.col(k).segment(1, size_);
  for (Index j = 0; j < k; ++j) std::copy_n(&storage_(k + 1, j), size_ - k, &storage_(k, j));
  for (Index j = k; j < size_; ++j)
    std::copy_n(&storage_(j + 1, j + 1), size_ - j, &storage_(j, j));
  update_from(k, removed_column.data(), 1);
}

bool UpdatedCholesky::update_from(Index first, double* v, double sign) {
  const Index size = size_;
  for (Index j = first; j < size; ++j) {
    double* const column = &storage_(0, j);
    const double old_diagonal = column[j],
                 square = old_diagonal * old_diagonal + sign * v[j] * v[j];
    if (!(square > 0)) return false;
    const double diagonal = std::sqrt(square), c = old_diagonal / diagonal, s = v[j] / diagonal;
    column[j] = diagonal;
    if (sign > 0) {  // a Givens rotation
#pragma omp simd
      for (Index i = j + 1; i < size; ++i) {
        const double entry = column[i];
        column[i] = c * entry + s * v[i];
        v[i] = c * v[i] - s * entry;
      }
    } else {  // a hyperbolic rotation, in its stable mixed form
      const double diagonal_ratio = diagonal / old_diagonal, tangent = v[j] / old_diagonal;
#pragma omp simd
      for (Index i = j + 1; i < size; ++i) {
        column[i] = c * column[i] - s * v[i];
        v[i] = diagonal_ratio * v[i] - tangent * column[i];
      }
    }
  }
  return true;
}

}  // namespace huberfit
