// The far tails of a score test whose predictor is rare or whose scores are far from normal.
#pragma once

#include <vector>

#include "base/types.hpp"

namespace huberfit {

// A discrete distribution. Weights need not sum to one, and may be zero.
struct Atom {
  double value, weight;
};
using Atoms = std::vector<Atom>;

// A few atoms with nearly the cumulant function of `values`: the two extremes, and for each of
// `bins` equal bins between them the two points that match its first three moments.
Atoms summarise_distribution(VectorIn values, int bins);

// For |t| below this, the t distribution is used.
inline constexpr double kSaddlepointFrom = 2.5;

// The null distribution of the correlation between ψ and a predictor. The ψ are draws from their
// own distribution, conditioned on their sum and sum of squares (Skovgaard's approximation). That
// follows the permutation distribution, and for normal ψ it is the t test's.
class ScoreDistribution {
 public:
  explicit ScoreDistribution(VectorIn psi);

  // log P(|R| ≥ |r|) for the partial correlation r, whose t test has `df` degrees of freedom.
  // `adjusted_fraction` is the fraction of the predictor's variance that is left after the
  // covariates.
  double compute_two_sided_log_p(double r, double df, const Atoms& predictor,
                                 double adjusted_fraction) const;

 private:
  static constexpr int kAtoms = 16;
  using Column = Eigen::Array<double, kAtoms, 1>;
  struct Tilt;

  Tilt evaluate_tilt(const Atoms& predictor, double r, const Eigen::Vector3d& parameters) const;
  double compute_log_tail(double r, double n, const Atoms& predictor, double negligible) const;

  Column values_, log_weights_;  // standardised
};

}  // namespace huberfit
