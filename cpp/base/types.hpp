// The array types shared by the whole core.
#pragma once

#include <Eigen/Core>
#include <limits>
#include <span>

namespace huberfit {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

using VectorIn = const Eigen::Ref<const Vector>&;
using VectorOut = Eigen::Ref<Vector>;
using MatrixIn = const Eigen::Ref<const Matrix>&;
using MatrixOut = Eigen::Ref<Matrix>;
using RowMatrixOut = Eigen::Ref<RowMatrix>;
using Indices = std::span<const Index>;

// Non-negative frequency weights, one per row. An empty vector means all ones.
using Weights = VectorIn;

inline double sum_weights(Weights weights, Index rows) {
  return weights.size() ? weights.sum() : static_cast<double>(rows);
}

// Doubles per SIMD register in this build.
inline constexpr int kLanes = Eigen::internal::packet_traits<double>::size;

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

}  // namespace huberfit
