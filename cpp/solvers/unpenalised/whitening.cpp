// Gram-Schmidt in the inner product of a Gram matrix resolves five orders of magnitude. Unresolved
// columns are reorthogonalised on X itself, then marked as aliased or passed to another round. The
// result is as accurate as a QR factorisation, and X is never copied.
#include "solvers/unpenalised/whitening.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "base/parallel.hpp"
#include "linalg/products.hpp"

namespace huberfit {
namespace {

// Bounds on the norm of an orthogonalised column, relative to the norm of its terms.
constexpr double kResolutionTolerance = 1e-5;  // above it, the Gram matrix is accurate enough
constexpr double kAliasingTolerance = 1e-13;   // below it, the norm is rounding error in X
constexpr int kMaxWhiteningRounds = 12;

// `basis` is upper triangular, and each column is orthogonal to the resolved columns before it.
// Resolved columns have unit norm; the norms of the others are below the precision of the Gram
// matrix.
struct OrthogonalBasis {
  Matrix basis;
  std::vector<char> resolved;
};

OrthogonalBasis orthogonalise_gram(const Matrix& gram) {
  const Index size = gram.rows();
  OrthogonalBasis result{Matrix::Identity(size, size), std::vector<char>(size)};
  const Vector diagonal = gram.diagonal();
  for (Index k = 0; k < size; ++k) {
    if (k % 64 == 63) check_interrupt();
    auto column = result.basis.col(k).head(k + 1);
    double norm2 = diagonal[k];
    for (Index j = 0; j < k; ++j) {
      if (!result.resolved[j]) continue;
      const auto previous = result.basis.col(j).head(j + 1);
      const double coefficient = previous.dot(gram.col(k).head(j + 1));
      column.head(j + 1) -= coefficient * previous;
      norm2 -= coefficient * coefficient;
    }
    const double term_norm2 = column.cwiseAbs2().dot(diagonal.head(k + 1));
    result.resolved[k] = norm2 > kResolutionTolerance * kResolutionTolerance * term_norm2;
    if (result.resolved[k]) column /= std::sqrt(norm2);
  }
  return result;
}

// Orthogonalises `column` against `previous` using products with X, and returns its norm.
double reorthogonalise_column(const Design& design, Weights weights, VectorIn ridge,
                              MatrixIn previous, VectorOut column) {
  check_interrupt();
  const double weight_sum = sum_weights(weights, design.rows());
  Vector fitted(design.rows()), gram_product(design.cols());
  design.multiply(column, fitted);
  if (weights.size()) fitted.array() *= weights.array();
  design.multiply_transposed(fitted, gram_product);
  gram_product /= weight_sum;
  if (ridge.size()) gram_product += ridge.cwiseProduct(column);
  for (Index j = 0; j < previous.cols(); ++j)
    column -= previous.col(j).dot(gram_product) * previous.col(j);

  design.multiply(column, fitted);
  if (weights.size()) fitted.array() *= weights.array().sqrt();
  const double penalty = ridge.size() ? ridge.dot(column.cwiseAbs2()) : 0;
  return std::sqrt(fitted.squaredNorm() / weight_sum + penalty);
}

// A column whose squares underflow would be mistaken for a constant column.
void require_no_underflow(const Design& design, Weights weights, VectorIn squared_norms) {
  for (Index j = 0; j < design.cols(); ++j) {
    if (squared_norms[j] > 1e-290) continue;
    Vector column(design.rows());
    design.copy_column(j, column);
    if (weights.size()) column.array() *= weights.array();
    if (column.isZero(0)) continue;
    throw std::invalid_argument("Input X has a column too small to square; rescale it");
  }
}

}  // namespace

void require_finite_squares(const Design& design, VectorIn squared_norms) {
  if (squared_norms.allFinite()) return;
  design.require_finite();
  throw std::invalid_argument("Input X has values too large to square; rescale its columns");
}

Matrix Whitening::compute_gram(const Design& design, VectorIn row_weights, double weight_sum,
                               VectorIn ridge) const {
  Matrix result(basis.cols(), basis.cols());
  Matrix gram_times_basis(basis.rows(), basis.cols());
  if (is_ill_conditioned) {
    result.setZero();
    if (ridge.size())
      compute_cross_product(basis, gram_times_basis = ridge.asDiagonal() * basis, result);
    return result += design.compute_gram_in_basis(row_weights, basis) / weight_sum;
  }
  Matrix gram = design.compute_gram(row_weights) / weight_sum;
  if (ridge.size()) gram.diagonal() += ridge;
  compute_product(gram, basis, gram_times_basis);
  compute_cross_product(basis, gram_times_basis, result);
  return result;
}

Whitening compute_whitening(const Design& design, Weights weights, VectorIn ridge) {
  const double weight_sum = sum_weights(weights, design.rows());
  Whitening result;
  Matrix gram = design.compute_gram(weights) / weight_sum;
  require_finite_squares(design, gram.diagonal());
  require_no_underflow(design, weights, gram.diagonal());
  result.column_scales = gram.diagonal().cwiseSqrt();
  if (ridge.size()) gram.diagonal() += ridge;
  const Vector uncentred_scales = result.column_scales + design.centre().cwiseAbs();

  std::vector<Index> column_indices(design.cols());
  std::iota(column_indices.begin(), column_indices.end(), 0);
  for (int round = 0;; ++round) {
    auto [basis, resolved] = orthogonalise_gram(gram);
    if (round > 0) {
      Matrix combined(design.cols(), basis.cols());
      compute_product(result.basis, basis, combined);
      basis = std::move(combined);
    }
    // Resolved columns move to the front, in order, followed by the unresolved ones that are not
    // aliased.
    std::vector<std::pair<Index, Vector>> unresolved;
    Index rank = 0;
    for (Index k = 0; k < basis.cols(); ++k) {
      if (resolved[k]) {
        column_indices[rank] = column_indices[k];
        basis.col(rank++) = basis.col(k);
        continue;
      }
      const double norm =
          reorthogonalise_column(design, weights, ridge, basis.leftCols(rank), basis.col(k));
      if (norm > kAliasingTolerance * basis.col(k).cwiseProduct(uncentred_scales).norm()) {
        unresolved.emplace_back(column_indices[k], basis.col(k) / norm);
      } else {
        result.aliased.push_back(column_indices[k]);
      }
    }
    for (const auto& [column_index, column] : unresolved) {
      column_indices[rank] = column_index;
      basis.col(rank++) = column;
    }
    basis.conservativeResize(Eigen::NoChange, rank);
    result.basis = std::move(basis);
    if (unresolved.empty()) break;
    if (round == kMaxWhiteningRounds) {
      throw std::invalid_argument("X is too ill-conditioned to fit; drop columns or add a ridge");
    }
    result.is_ill_conditioned = true;
    gram = result.compute_gram(design, weights, weight_sum, ridge);
  }

  std::sort(result.aliased.begin(), result.aliased.end());
  for (Index k = 0; k < result.basis.cols(); ++k) {
    const double term_norm = result.basis.col(k).cwiseProduct(result.column_scales).norm();
    result.condition = std::max(result.condition, term_norm);
  }
  return result;
}

}  // namespace huberfit
