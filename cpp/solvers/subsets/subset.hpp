// Small sets of rows that determine a fit.
#pragma once

#include "solvers/subsets/sample.hpp"

namespace huberfit {

// Gaussian elimination runs as rows are added and skips linearly dependent rows, so indicator
// columns and duplicate rows never give a singular subset. Each thread needs its own instance.
class Subset {
 public:
  explicit Subset(const Sample& sample);

  // Draws as many independent rows as there are columns, then further rows up to `size`.
  void draw_rows(RandomStream& random, Index size);

  // Uses the given rows. Returns false if they are rank deficient.
  bool assign(Indices rows);

  // The least-squares fit, which passes through the rows of a minimal subset.
  void fit(Vector& coef);

  // SearchRows::compute_moments of the subset, unweighted.
  Matrix& compute_moments();

  Index size() const { return std::ssize(rows_); }

 private:
  bool eliminate_row(Index row);
  Index rank() const { return std::ssize(pivots_); }

  const Sample& sample_;
  std::vector<Index> rows_, pivots_;
  RowMatrix echelon_;  // [z y] of the independent rows, each 1 at its pivot and 0 at earlier ones
  SearchRows gathered_;
  Matrix moments_;
};

}  // namespace huberfit
