// One design, many responses: a parallel loop over the single fit and its tests.
#pragma once

#include "batch/wald_test.hpp"

namespace huberfit {

// Matrices have a column for each of the user's coefficients, the intercept first if there is one.
struct BatchRequest {
  const Design& design;
  Responses responses;
  BatchThreshold threshold;
  Matrix combinations;             // rows c for which cᵀβ and its standard error are returned
  std::vector<Matrix> hypotheses;  // each is C in C·β = 0, with independent rows
  Matrix threshold_contrasts;      // those that set the tests' τ; empty for the first hypothesis
  double threshold_multiple;       // see WaldTest::compute_threshold
};

struct BatchRecord {
  double tau = kNaN, scale = kNaN, clipped = kNaN;
  std::int32_t n_used = 0, rank = 0, status = 0;
};

struct BatchFits {
  // A row for each response.
  RowMatrix estimates, standard_errors;  // of the combinations, by Huber's H1 formula
  RowMatrix clipping_shifts;             // a column for each row of each hypothesis
  std::vector<BatchRecord> records;
  std::vector<WaldStatistics> statistics;  // responses × hypotheses, row-major
  // For each sample, over the usable fits: the number that observe it, and the number that clip it.
  Vector observed_counts, clipped_counts;
};

BatchFits fit_batch(const BatchRequest& request, int threads);

}  // namespace huberfit
