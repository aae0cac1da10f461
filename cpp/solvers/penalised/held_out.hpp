// Scores the folds' paths on their held-out rows.
#pragma once

#include "solvers/penalised/path.hpp"

namespace huberfit {

struct HeldOutFold {
  const PathFit* path;
  std::vector<Index> rows;
};

// Huber's loss at `tau` of min(|r|, cap), divided by unit² so that it neither overflows nor
// underflows.
struct HeldOutScore {
  double tau, cap, unit;
  // First subtract the residuals' location, all folds together. Under skewed errors each tau
  // estimates a different intercept, and the score should compare only the slopes.
  bool centre;
};

// The folds' residuals at alpha index k, concatenated.
Vector compute_held_out_residuals(const ColumnCache& columns, VectorIn y,
                                  const std::vector<HeldOutFold>& folds, Index k);

// Each fold's weighted mean loss, alphas × folds.
Matrix compute_held_out_losses(const ColumnCache& columns, VectorIn y, Weights weights,
                               const std::vector<HeldOutFold>& folds, HeldOutScore score,
                               int threads);

}  // namespace huberfit
