// Kernel functions on dense rows. Distances are computed from coordinate differences, which unlike
// ‖x‖² − 2x·c + ‖c‖² lose no precision to an offset or an outlying row.
#pragma once

#include <functional>
#include <string>

#include "base/types.hpp"

namespace huberfit {

// "rbf", "laplacian" or "poly", as in scikit-learn. Points are the columns of a matrix.
class DenseKernel {
 public:
  DenseKernel(const Matrix& centres, const std::string& name, double gamma, double coef0,
              int degree);

  // Writes K(points, centres) to `out` in row-major order. If `lower_triangle`, the points are the
  // centres, and row i ends at column i.
  void fill_matrix(const Matrix& points, bool lower_triangle, VectorOut out) const;

  // K(points, centres)·coef
  Vector multiply(const Matrix& points, const Vector& coef) const;

 private:
  void for_each_point(const Matrix& points, bool lower_triangle,
                      const std::function<void(Index, const double*)>& visit) const;

  Index centre_count_;
  Matrix panels_;  // one column per tile of centres, with their coordinates interleaved
  std::string name_;
  double gamma_, coef0_;
  int degree_;
};

}  // namespace huberfit
