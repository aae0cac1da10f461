// Huber's lasso or elastic net on tall data, for several folds at once, by a quasi-Newton method.
//
// The folds share each pass over X, which is read in place, and do the rest of their work on
// matrices as small as X's Gram matrix.
//
// An interpolated path reads X at only some of its alphas. Between two solved alphas the
// coefficients and the loss's gradient are nearly linear in alpha, except where a variable enters
// or leaves, and the Hessian accounts for those breakpoints. An interval is bisected until the fit
// predicted at its midpoint is accepted on the data.
#pragma once

#include "solvers/penalised/path.hpp"
#include "solvers/penalised/tall/fold_pass.hpp"

namespace huberfit {

// As solve_path, for each fold. `starts` has a column for each, or none.
//
// With `interpolate`, a fit is also accepted if its optimality is at most 0.03 and the Newton step
// would move the fitted values by under 1% of the median |residual|. It then takes that step, and
// reports the optimality measured before it. A fit that is only interpolated reports NaN.
std::vector<PathFit> solve_tall_paths(Folds folds, VectorIn y, double tau, VectorIn alphas,
                                      const PathOptions& options, const Matrix& starts,
                                      bool interpolate, int threads);

}  // namespace huberfit
