// Fills the tiles of a GenotypeDesign from rows of a .bed file.
#pragma once

#include "design/genotype_design.hpp"

namespace huberfit {

// A row per variant: the mean and the variance of its stored counts, or NaN if it was left out.
using MarkerStatistics = Eigen::Matrix<double, Eigen::Dynamic, 2, Eigen::RowMajor>;

struct MarkerFilter {
  double min_frequency, max_missing_rate;
};

// Stores the calls of `samples` for the variants that pass, as the markers from `first_marker` on.
// A missing call becomes one of the two counts around the marker's mean, at random and without
// bias, so that the products need no correction for it.
MarkerStatistics store_markers(const std::uint8_t* calls, Index variant_count, Index width,
                               Indices samples, const MarkerFilter& filter, Index first_marker,
                               std::uint8_t* tiles, int threads);

}  // namespace huberfit
