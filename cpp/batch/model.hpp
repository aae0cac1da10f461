// The design restricted to one response's rows and whitened, with its factorisation.
#pragma once

#include <optional>

#include "batch/response.hpp"
#include "design/dense.hpp"
#include "solvers/unpenalised/regression.hpp"

namespace huberfit {

// A row with 1 − leverage up to this value is interpolated.
inline constexpr double kMinResidualVariance = 1e-8;

// Linear combinations of the coefficients, rescaled to be uncorrelated with unit variance under
// least squares.
struct OrthonormalContrasts {
  Matrix weights;     // contrasts × coefficients
  Matrix directions;  // rows × contrasts, with directionsᵀ·X·β = weights·β
};

// Holds a whitened copy of the observed rows, so that no later step needs weights. Coefficients are
// those of `source`, which is borrowed.
class PatternModel {
 public:
  PatternModel(const Design& source, const RowPattern& pattern);
  PatternModel(const PatternModel&) = delete;

  const Design& source() const { return source_; }
  const RowPattern& pattern() const { return pattern_; }
  const RegressionProblem& problem() const { return problem_; }
  Index rows() const { return problem_.design.rows(); }
  Index rank() const { return problem_.matrix_free ? rows() : basis().cols(); }

  // For each row c of `combinations` of the user's coefficients, √(cᵀ(XᵀX)⁻¹c), or NaN if these
  // rows do not determine cᵀβ.
  Vector compute_unscaled_standard_errors(const Matrix& combinations) const;

  // Skips the rows of `contrasts` that are inestimable or depend on earlier ones.
  OrthonormalContrasts orthonormalise(const Matrix& contrasts) const;

  // Uᵀ, rank × rows, for an orthonormal basis U of X's span.
  Matrix compute_transposed_span() const;

 private:
  // basis·basisᵀ = n·(XᵀX)⁻¹
  const Matrix& basis() const { return problem_.whitening.basis; }
  Vector centre_combination(Vector combination) const;

  const Design& source_;
  RowPattern pattern_;
  Matrix copy_;
  std::optional<DenseDesign> view_;
  RegressionProblem problem_;
};

// The model of the latest pattern, reused while consecutive responses share that pattern.
template <class Model>
class PatternCache {
 public:
  template <class Source>
  const Model& get(const Source& source, const RowPattern& pattern) {
    if (!model_ || model_->pattern() != pattern) model_.emplace(source, pattern);
    return *model_;
  }

 private:
  std::optional<Model> model_;
};

}  // namespace huberfit
