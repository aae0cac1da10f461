#include "linalg/products.hpp"

namespace huberfit {

void compute_product(MatrixIn a, MatrixIn b, MatrixOut out) { out.noalias() = a * b; }

void compute_cross_product(MatrixIn a, MatrixIn b, MatrixOut out) {
  out.noalias() = a.transpose() * b;
}

}  // namespace huberfit
