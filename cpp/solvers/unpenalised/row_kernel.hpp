// Newton directions for a ridge fit with more columns than rows, from an n × n system.
#pragma once

#include "design/design.hpp"

namespace huberfit {

// Holds K = X·Λ⁻¹·Xᵀ over the penalised columns, for the ridge Λ. Column 0 may be unpenalised.
class RowKernel {
 public:
  // Whether the design is wide and dense, and `ridge` is positive after column 0.
  static bool is_applicable(const Design& design, VectorIn ridge);

  RowKernel(const Design& design, VectorIn ridge);

  // Solves (Xᵀ·diag(curvature)·X + Λ)·step = right_side by Woodbury's identity. Returns false if Λ
  // is so small relative to X that the identity loses all precision.
  bool solve_in_place(VectorIn curvature, VectorOut right_side) const;

 private:
  const Design& design_;
  Vector inverse_ridge_;
  Matrix kernel_;
};

}  // namespace huberfit
