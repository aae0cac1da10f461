// The models that a subset search fits: linear regression and the MCD ellipsoid.
#pragma once

#include "solvers/subsets/criterion.hpp"
#include "solvers/subsets/subset.hpp"

namespace huberfit {

struct Candidate {
  Vector parameters;
  Evaluation evaluation;
  int steps = 0;
  bool converged = false;
};

// Holds scratch buffers, so each thread needs its own instance.
class Model {
 public:
  explicit Model(const Criterion& criterion) : criterion_(criterion) {}
  virtual ~Model() = default;

  // Writes the parameters of the fit to `subset`.
  virtual void fit(Subset& subset, Vector& parameters) = 0;

  // Takes up to `steps` steps that never raise the objective, and evaluates the result on `rows`.
  virtual void refine(const SearchRows& rows, Candidate& candidate, int steps) = 0;

 protected:
  const Criterion& criterion_;
  QuantileSelector selector_;
  Vector residuals_, weights_;
  Matrix moments_;
};

// Parameters are coefficients, and a step is weighted least squares. It has converged when the
// fitted values move by less than tolerance·τ.
class LinearModel final : public Model {
 public:
  LinearModel(const Criterion& criterion, double tolerance)
      : Model(criterion), tolerance_(tolerance) {}
  void fit(Subset& subset, Vector& coef) override { subset.fit(coef); }
  void refine(const SearchRows& rows, Candidate& candidate, int steps) override;

 private:
  Evaluation evaluate(const SearchRows& rows, VectorIn coef, double guess);

  double tolerance_;
  Vector step_, trial_;
};

// The minimum covariance determinant, for rows whose first column is constant. Parameters are the
// Cholesky factor L of the untrimmed rows' mean of z·zᵀ: det L² is proportional to the determinant
// of their covariance, and ‖L⁻¹z‖² − 1 is the squared Mahalanobis distance.
class EllipsoidModel final : public Model {
 public:
  using Model::Model;
  void fit(Subset& subset, Vector& parameters) override;
  void refine(const SearchRows& rows, Candidate& candidate, int steps) override;

  // Squared Mahalanobis distances under the mean and covariance weighted by `weights`.
  static Vector compute_squared_distances(const SearchRows& rows, VectorIn weights);
  static void compute_squared_distances(const SearchRows& rows, const Vector& parameters,
                                        Vector& out);
};

}  // namespace huberfit
