// Objectives of a subset search: functions of the residuals, with their IRLS weights.
#pragma once

#include "loss/loss.hpp"
#include "stats/median.hpp"

namespace huberfit {

struct Evaluation {
  double objective = kInfinity;  // weighted least squares with the new weights never raises it
  double score = kInfinity;      // ranks candidates, lowest first
  double tau = 0;                // the residual beyond which a row has no weight
  double inlier_fraction = 0;    // inlier fraction; set by Consensus only
};

class Criterion {
 public:
  virtual ~Criterion() = default;

  // Writes the next IRLS weights, multiplied by `counts`. `guess` is a recent τ, or 0.
  virtual Evaluation evaluate(VectorIn r, Weights counts, double guess, QuantileSelector& selector,
                              VectorOut weights) const = 0;

  // Whether the search may stop after `trials` draws, of which `best` has the lowest score.
  virtual bool should_stop(const Evaluation& /*best*/, Index /*trials*/) const { return false; }
};

// Least trimmed squares: the mean of the smallest `fraction` of r². Rows tied at the cutoff divide
// the remaining weight equally.
class TrimmedSquares final : public Criterion {
 public:
  explicit TrimmedSquares(double fraction) : fraction_(fraction) {}
  Evaluation evaluate(VectorIn, Weights, double, QuantileSelector&, VectorOut) const override;

 private:
  double fraction_;
};

// The τ at which the mean bisquare loss is `loss_fraction` of its maximum. An S-estimate minimises
// it.
class BisquareScale final : public Criterion {
 public:
  explicit BisquareScale(double loss_fraction) : loss_fraction_(loss_fraction) {}
  Evaluation evaluate(VectorIn, Weights, double, QuantileSelector&, VectorOut) const override;

 private:
  double loss_fraction_;
  std::shared_ptr<const Loss> loss_ = make_loss("bisquare");
};

// The mean loss at a given τ, as in the last stage of an MM-estimate.
class MeanLoss : public Criterion {
 public:
  MeanLoss(const std::string& loss, double tau) : tau_(tau), loss_(make_loss(loss)) {}
  Evaluation evaluate(VectorIn, Weights, double, QuantileSelector&, VectorOut) const override;

 private:
  double tau_;
  std::shared_ptr<const Loss> loss_;
};

// RANSAC. Fits rank by Σ min(r², τ²), or with `by_count` by the outlier count first. The search
// stops at an inlier fraction of `stop_fraction`, or once a subset of `subset_size` inliers has
// been drawn with probability `confidence`.
class Consensus final : public MeanLoss {
 public:
  Consensus(double tau, bool by_count, Index subset_size, double confidence, double stop_fraction)
      : MeanLoss("talworth", tau),
        by_count_(by_count),
        subset_size_(subset_size),
        confidence_(confidence),
        stop_fraction_(stop_fraction) {}
  Evaluation evaluate(VectorIn, Weights, double, QuantileSelector&, VectorOut) const override;
  bool should_stop(const Evaluation& best, Index trials) const override;

 private:
  bool by_count_;
  Index subset_size_;
  double confidence_, stop_fraction_;
};

}  // namespace huberfit
