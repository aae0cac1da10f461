// Per-response summaries of least-squares residuals, from which a covariance of the samples that
// all responses share is estimated. Responses without residual variance give NaN.
#pragma once

#include "batch/model.hpp"

namespace huberfit {

// r_i/(s·√(1 − h_i)), responses × rows; NaN at missing and interpolated rows.
RowMatrix compute_studentised_residuals(const Design& design, const Responses& responses,
                                        int threads);

// Each response's REML estimate of the correlation within `responses.blocks`, bounded by
// `min_correlation` and `max_correlation`. `responses.correlation` must be 0.
Vector estimate_block_correlations(const Design& design, const Responses& responses,
                                   double min_correlation, double max_correlation, int threads);

}  // namespace huberfit
