// The null model of Huber's regression on the covariates, with a given τ or a rule for it.
#pragma once

#include "association/null_model.hpp"

namespace huberfit {

class HuberNull final : public NullModel {
 public:
  // Borrows the rule. Without one, refits keep the null fit's τ.
  HuberNull(MatrixIn basis, Vector residuals, double tau, const ThresholdRule* rule);

  void refit(const Variant& variant, const ScoreStatistic& statistic,
             const AdjustedDosages& dosages, RefitWorkspace& workspace,
             Association& row) const override;
  Vector compute_curvature() const override;

 private:
  Vector residuals_;
  const ThresholdRule* rule_;
};

}  // namespace huberfit
