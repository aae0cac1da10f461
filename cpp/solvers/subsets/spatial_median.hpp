// The Theil-Sen estimate for several columns: the spatial median of the fits to small subsets.
#pragma once

#include "solvers/subsets/search.hpp"

namespace huberfit {

// Uses the rows of `subsets`, options.subset_size at a time, or if there are none, options.trials
// random subsets. Subsets that determine no fit are left out, and not counted in the result.
//
// Distances use Tyler's scatter matrix of the fits, so the estimate is equivariant under linear
// transformations of the columns.
SearchResult compute_median_of_fits(const Sample& sample, Indices subsets,
                                    const SearchOptions& options);

}  // namespace huberfit
