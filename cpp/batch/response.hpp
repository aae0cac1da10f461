// The responses of a batch, and the loop over them.
#pragma once

#include <functional>
#include <vector>

#include "base/types.hpp"

namespace huberfit {

using StridedMatrix = Eigen::Ref<const Matrix, 0, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

// The rows of the design that a response has, and the covariance of their errors.
struct RowPattern {
  std::vector<Index> rows;      // empty if no row is missing
  std::vector<double> factors;  // √w for each observed row; empty without precision weights
  std::vector<Index> blocks;    // the block of each observed row; empty without blocks
  double correlation = 0;       // of two rows in one block

  bool is_identity() const { return rows.empty() && factors.empty() && correlation == 0; }
  Index source_row(Index i) const { return rows.empty() ? i : rows[i]; }
  bool operator==(const RowPattern&) const = default;

  // The indices of the observed rows of each block that has any.
  std::vector<std::vector<Index>> group_by_block() const;

  // columns ← R^(−1/2)·diag(√w)·columns, for the correlation matrix R. The root is symmetric, so
  // each row still corresponds to one sample.
  void whiten(MatrixOut columns) const;
};

struct Response {
  Index index = 0;
  Vector values;  // of the observed rows, not whitened
  RowPattern pattern;
  bool finite = true;
};

// NaN and a precision of 0 mark missing values.
struct Responses {
  StridedMatrix values;       // rows × responses
  StridedMatrix precisions;   // of the same shape, or one column for all, or none
  std::vector<Index> blocks;  // a non-negative block index for each row, or empty
  double correlation = 0;
};

// Runs body(response, worker) for each response; see parallel_for.
void for_each_response(const Responses& responses, int threads,
                       const std::function<void(const Response&, int)>& body);

}  // namespace huberfit
