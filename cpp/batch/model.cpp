#include "batch/model.hpp"

#include <cmath>
#include <numeric>

#include "linalg/products.hpp"

namespace huberfit {
namespace {

Matrix copy_pattern_rows(const Design& source, const RowPattern& pattern) {
  if (pattern.is_identity()) return {};
  Matrix copy(pattern.rows.empty() ? source.rows() : std::ssize(pattern.rows), source.cols());
  Vector column(source.rows());
  for (Index j = 0; j < source.cols(); ++j) {
    source.copy_column(j, column);
    for (Index i = 0; i < copy.rows(); ++i) copy(i, j) = column[pattern.source_row(i)];
  }
  pattern.whiten(copy);
  return copy;
}

Vector convert_to_basis_coordinates(const Matrix& basis, const Vector& v) {
  Vector out(basis.cols());
  for (Index k = 0; k < basis.cols(); ++k) out[k] = basis.col(k).dot(v);
  return out;
}

Vector convert_from_basis_coordinates(const Matrix& basis, const Vector& v) {
  Vector out = Vector::Zero(basis.rows());
  for (Index k = 0; k < basis.cols(); ++k) out += v[k] * basis.col(k);
  return out;
}

// The null-space vector of X that has −1 at column `aliased`.
Vector compute_null_direction(const RegressionProblem& problem, Index aliased) {
  const auto& [design, whitening] = std::tie(problem.design, problem.whitening);
  Vector column(design.rows()), products(design.cols());
  design.copy_column(aliased, column);
  design.multiply_transposed(column / problem.weight_sum, products);
  Vector direction = convert_from_basis_coordinates(
      whitening.basis, convert_to_basis_coordinates(whitening.basis, products));
  direction[aliased] = -1;
  const Vector magnitudes = direction.cwiseProduct(whitening.column_scales).cwiseAbs();
  for (Index j = 0; j < design.cols(); ++j) {
    if (magnitudes[j] < 1e-7 * magnitudes[aliased]) direction[j] = 0;
  }
  return direction;
}

}  // namespace

PatternModel::PatternModel(const Design& source, const RowPattern& pattern)
    : source_(source),
      pattern_(pattern),
      copy_(copy_pattern_rows(source, pattern)),
      problem_(pattern.is_identity() ? source
                                     : view_.emplace(copy_.data(), copy_.rows(), copy_.cols(),
                                                     Order::columns, false)) {}

// The user's intercept is the design's minus centreᵀ·slopes.
Vector PatternModel::centre_combination(Vector combination) const {
  if (source_.has_intercept()) combination -= double{combination[0]} * source_.centre();
  return combination;
}

Vector PatternModel::compute_unscaled_standard_errors(const Matrix& combinations) const {
  if (problem_.matrix_free) return Vector::Constant(combinations.rows(), kNaN);
  std::vector<Vector> null_directions;
  for (Index j : problem_.whitening.aliased) {
    null_directions.push_back(compute_null_direction(problem_, j));
  }
  Vector standard_errors(combinations.rows());
  for (Index k = 0; k < standard_errors.size(); ++k) {
    const Vector c = centre_combination(combinations.row(k).transpose());
    standard_errors[k] =
        convert_to_basis_coordinates(basis(), c).norm() / std::sqrt(problem_.weight_sum);
    for (const Vector& direction : null_directions) {
      if (std::abs(c.dot(direction)) > 1e-7 * c.cwiseAbs().dot(direction.cwiseAbs())) {
        standard_errors[k] = kNaN;
      }
    }
  }
  return standard_errors;
}

// Gram-Schmidt in the coordinates of the basis, run twice for full accuracy.
OrthonormalContrasts PatternModel::orthonormalise(const Matrix& contrasts) const {
  const Vector standard_errors = compute_unscaled_standard_errors(contrasts);
  const double root_n = std::sqrt(rows());
  Matrix weights(contrasts.rows(), contrasts.cols()), coordinates(rank(), contrasts.rows());
  Index count = 0;
  for (Index k = 0; k < contrasts.rows(); ++k) {
    if (!(standard_errors[k] > 0)) continue;
    Vector c = contrasts.row(k).transpose() / standard_errors[k];
    Vector z = convert_to_basis_coordinates(basis(), centre_combination(c)) / root_n;
    for (Index step = 0; step < 2 * count; ++step) {
      const double overlap = coordinates.col(step % count).dot(z);
      z -= overlap * coordinates.col(step % count);
      c -= overlap * weights.row(step % count).transpose();
    }
    const double norm = z.norm();
    if (norm < 1e-10) continue;
    coordinates.col(count) = z / norm;
    weights.row(count++) = c / norm;
  }
  Matrix directions(rows(), count);
  for (Index k = 0; k < count; ++k) {
    problem_.design.multiply(convert_from_basis_coordinates(basis(), coordinates.col(k) / root_n),
                             directions.col(k));
  }
  return {weights.topRows(count), std::move(directions)};
}

Matrix PatternModel::compute_transposed_span() const {
  constexpr Index kRowsPerChunk = 512;
  Matrix span(rank(), rows());
  std::vector<Index> indices;
  RowMatrix chunk;
  for (Index first = 0; first < rows(); first += kRowsPerChunk) {
    indices.resize(std::min(kRowsPerChunk, rows() - first));
    std::iota(indices.begin(), indices.end(), first);
    chunk.resize(std::ssize(indices), basis().rows());
    problem_.design.copy_rows(indices, chunk);
    compute_cross_product(basis(), chunk.transpose(), span.middleCols(first, chunk.rows()));
  }
  span /= std::sqrt(rows());
  return span;
}

}  // namespace huberfit
