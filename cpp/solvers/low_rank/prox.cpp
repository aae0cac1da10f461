#include "solvers/low_rank/prox.hpp"

#include <cmath>

#include "base/parallel.hpp"
#include "linalg/products.hpp"

namespace huberfit {
namespace {

void rotate_columns(Matrix& matrix, Index j, Index k, double cosine, double sine) {
  double *a = &matrix(0, j), *b = &matrix(0, k);
#pragma omp simd
  for (Index i = 0; i < matrix.rows(); ++i) {
    const double first = a[i], second = b[i];
    a[i] = cosine * first - sine * second;
    b[i] = sine * first + cosine * second;
  }
}

// Hestenes's one-sided Jacobi method: applies the same rotations to `rotated` and `right_vectors`
// until the columns of `rotated` are orthogonal. A warm start takes two or three sweeps.
void orthogonalise_columns(Matrix& rotated, Matrix& right_vectors) {
  Vector squared_norms(rotated.cols());
  for (int sweep = 0; sweep < 40; ++sweep) {
    for (Index j = 0; j < rotated.cols(); ++j)
      squared_norms[j] = rotated.col(j).dot(rotated.col(j));
    const double negligible = 1e-30 * squared_norms.maxCoeff();
    bool converged = true;
    for (Index k = 1; k < rotated.cols(); ++k) {
      for (Index j = 0; j < k; ++j) {
        const double inner_product = rotated.col(j).dot(rotated.col(k));
        const double max_norm2 = std::max(squared_norms[j], squared_norms[k]);
        if (std::abs(inner_product) <= 1e-15 * max_norm2 + negligible) continue;
        const double cotangent = (squared_norms[k] - squared_norms[j]) / (2 * inner_product);
        const double tangent = std::copysign(
            1 / (std::abs(cotangent) + std::sqrt(1 + cotangent * cotangent)), cotangent);
        const double cosine = 1 / std::sqrt(1 + tangent * tangent);
        rotate_columns(rotated, j, k, cosine, cosine * tangent);
        rotate_columns(right_vectors, j, k, cosine, cosine * tangent);
        squared_norms[j] -= tangent * inner_product;
        squared_norms[k] += tangent * inner_product;
        converged =
            converged && std::abs(inner_product) < 1e-8 * max_norm2;  // convergence is quadratic
      }
    }
    if (converged) return;
  }
}

}  // namespace

ScaledProx::ScaledProx(Index rows, Index cols, SingularVectorFunction compute_singular_vectors)
    : compute_singular_vectors_(std::move(compute_singular_vectors)),
      subgradient_(Matrix::Zero(rows, cols)) {
  right_vectors_.setIdentity(std::min(rows, cols), std::min(rows, cols));
}

void ScaledProx::apply(const Matrix& linear_term, const Vector& curvature, MatrixPenalty penalty,
                       double tolerance, Matrix& result) {
  constexpr double kRelaxation = 1.6;
  const Index rows = linear_term.rows(), cols = linear_term.cols();
  const bool has_closed_form = penalty.nuclear == 0 || curvature.minCoeff() == curvature.maxCoeff();
  Vector total_curvature(rows);
  double mean_log = 0;
  for (Index j = 0; j < rows; ++j) total_curvature[j] = curvature[j] + penalty.ridge;
  for (Index j = 0; j < rows && !has_closed_form; ++j)
    mean_log += std::log(total_curvature[j]) / rows;
  const double admm_penalty = has_closed_form ? total_curvature[0] : std::exp(mean_log),
               inverse_admm_penalty = 1 / admm_penalty;

  Matrix shifted(rows, cols);
  if (has_closed_form) {
    for (Index k = 0; k < cols; ++k) {
      for (Index j = 0; j < rows; ++j) shifted(j, k) = linear_term(j, k) / total_curvature[j];
    }
    threshold_singular_values(shifted, penalty.nuclear * inverse_admm_penalty, result);
    subgradient_ = admm_penalty * (shifted - result);
    return;
  }
  const Matrix start = result;
  for (int iteration = 0; iteration < 50; ++iteration) {
    check_interrupt();
    for (Index k = 0; k < cols; ++k) {
#pragma omp simd
      for (Index j = 0; j < rows; ++j) {
        const double residual =
            linear_term(j, k) - total_curvature[j] * result(j, k) - subgradient_(j, k);
        const double relaxed =
            result(j, k) + kRelaxation * residual / (total_curvature[j] + admm_penalty);
        shifted(j, k) = relaxed + inverse_admm_penalty * subgradient_(j, k);
      }
    }
    threshold_singular_values(shifted, penalty.nuclear * inverse_admm_penalty, result);
    double residual_norm2 = 0, change_norm2 = 0;
    for (Index k = 0; k < cols; ++k) {
#pragma omp simd reduction(+ : residual_norm2, change_norm2)
      for (Index j = 0; j < rows; ++j) {
        subgradient_(j, k) = admm_penalty * (shifted(j, k) - result(j, k));
        const double residual =
            linear_term(j, k) - total_curvature[j] * result(j, k) - subgradient_(j, k);
        const double change = result(j, k) - start(j, k);
        residual_norm2 += residual * residual / total_curvature[j];
        change_norm2 += change * change * total_curvature[j];
      }
    }
    if (residual_norm2 <= std::max(0.04 * change_norm2, tolerance * tolerance)) return;
  }
}

// Each singular value s becomes max(s − threshold, 0).
void ScaledProx::threshold_singular_values(const Matrix& matrix, double threshold, Matrix& result) {
  if (threshold == 0) {
    result = matrix;
    rank_ = std::min(matrix.rows(), matrix.cols());
    return;
  }
  const bool is_wide = matrix.rows() < matrix.cols();
  Matrix transposed;
  if (is_wide) transposed = matrix.transpose();
  const Matrix& tall = is_wide ? transposed : matrix;
  const bool use_jacobi = (tall.rows() + 100) * tall.cols() * tall.cols() < 100'000;
  if (!use_jacobi) right_vectors_ = compute_singular_vectors_(tall, threshold);
  Matrix rotated(tall.rows(), right_vectors_.cols());
  compute_product(tall, right_vectors_, rotated);
  if (use_jacobi) orthogonalise_columns(rotated, right_vectors_);

  rank_ = 0;
  for (Index k = 0; k < rotated.cols(); ++k) {
    const double singular_value = std::sqrt(rotated.col(k).dot(rotated.col(k)));
    rotated.col(k) *= singular_value > threshold ? 1 - threshold / singular_value : 0;
    rank_ += singular_value > threshold;
  }
  const Matrix right = (is_wide ? rotated : right_vectors_).transpose();
  compute_product(is_wide ? right_vectors_ : rotated, right, result);
}

}  // namespace huberfit
