// The subset search of RANSAC, LTS, S and MCD: draw, fit, refine, score.
//
// As in Rousseeuw and Van Driessen's FAST-LTS, many candidates start on small subsamples, and each
// stage refines fewer candidates on more rows. The result depends on the seed, and not on the
// thread count.
#pragma once

#include <functional>

#include "solvers/subsets/model.hpp"

namespace huberfit {

struct SearchOptions {
  Index trials = 500;
  Index subset_size = 0;  // at least the number of columns is used
  int first_steps = 2;    // refinement steps for each subset's fit
  Index groups = 5;       // subsamples between which the trials are divided
  Index group_rows = 320;
  Index finalists = 10;          // candidates kept from each group
  Index restarts = 0;            // per round near the best regression, if there are few rows
  bool subsamples_only = false;  // skip the refinement on all rows
  int max_steps = 500;
  double tolerance = 1e-9;
  std::uint64_t seed = 0;
  int threads = 1;
};

struct SearchResult {
  Candidate best;
  Index trials = 0;
};

// `starts` are compared with the best subset fits on all rows. With no trials they are only
// refined.
SearchResult search_regression(const Sample& sample, const Criterion& criterion,
                               const SearchOptions& options, const std::vector<Vector>& starts);

// Squared Mahalanobis distances under the `fraction` of the rows whose covariance has the minimum
// determinant.
Vector search_ellipsoid(const Sample& sample, double fraction, const SearchOptions& options);

// An approximate Huber fit, as a starting point for designs in which outlier-free subsets are rare:
// many columns, or indicator columns with few rows each.
Vector fit_huber_start(const Sample& sample);

}  // namespace huberfit
