#include "linalg/cholesky.hpp"

#include "base/parallel.hpp"
#include "linalg/products.hpp"

namespace huberfit {

// Left-looking by panels: one matrix product brings a panel up to date, then its columns follow.
bool factor_cholesky(MatrixOut a, double tolerance) {
  constexpr Index kPanel = 48;
  const Index size = a.rows();
  Matrix update;
  for (Index first = 0; first < size; first += kPanel) {
    const Index width = std::min(kPanel, size - first);
    if (first > 0) {
      check_interrupt();
      update.resize(size - first, width);
      compute_product(a.bottomLeftCorner(size - first, first),
                      a.block(first, 0, width, first).transpose(), update);
    }
    for (Index k = first; k < first + width; ++k) {
      auto column = a.col(k).tail(size - k);
      const double diagonal = column[0];
      if (first > 0) column -= update.col(k - first).tail(size - k);
      for (Index j = first; j < k; ++j) column -= a(k, j) * a.col(j).tail(size - k);
      if (!(column[0] > std::max(tolerance * diagonal, 0.0))) return false;
      column *= 1 / std::sqrt(column[0]);
    }
  }
  return true;
}

// Four columns at a time, so that x is read and written once for all of them.
void solve_lower(MatrixIn factor, VectorOut x) {
  for (Index first = 0; first < x.size(); first += 4) {
    const Index end = std::min(first + 4, x.size()), below = x.size() - end;
    for (Index k = first; k < end; ++k) {
      x[k] /= factor(k, k);
      for (Index i = k + 1; i < end; ++i) x[i] -= x[k] * factor(i, k);
    }
    const auto term = [&](Index k) {
      return x[first + k] * factor.col(first + k).segment(end, below);
    };
    if (below) x.tail(below) -= (term(0) + term(1)) + (term(2) + term(3));
  }
}

void solve_upper(MatrixIn factor, VectorOut x) {
  for (Index k = x.size() - 1, below = 0; k >= 0; --k, ++below) {
    x[k] = (x[k] - factor.col(k).segment(k + 1, below).dot(x.tail(below))) / factor(k, k);
  }
}

}  // namespace huberfit
